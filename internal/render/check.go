package render

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/winddown-dev/winddown/internal/api"
)

// RebootCheck draws one node in full, and several as a row each.
func RebootCheck(w io.Writer, c api.RebootCheck) error {
	if c.AsInstalled {
		if _, err := fmt.Fprint(w, "These verdicts are as if winddown were installed, with its controller.\n\n"); err != nil {
			return err
		}
	}
	if len(c.Nodes) == 1 {
		return NodeCheck(w, c.Nodes[0])
	}
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "NODE\tSAFE\tTAKES\tMOVE\tSTAY\tLOST\tFINDINGS")
	var unsafe int
	for _, n := range c.Nodes {
		if !n.Safe {
			unsafe++
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%d\t%d\t%d\t%s\n", Plain(n.Name), yesNo(n.Safe), n.Seconds, n.Count(api.Moves), n.Count(api.Stays), n.Count(api.Lost), kindsOf(n.Findings))
	}
	_ = columns.Flush() // a buffer does not fail
	out := page{table.String()}
	if unsafe == len(c.Nodes) {
		out.say(0, "No node can be rebooted safely.")
	} else {
		out.say(0, fmt.Sprintf("%d of %s can be rebooted safely, one at a time.", len(c.Nodes)-unsafe, count(len(c.Nodes), "node")))
	}
	out.say(0, "For the details of one, run: winddown check --node NAME")
	return out.writeTo(w)
}

func kindsOf(found []api.Finding) string {
	var ids []string
	for _, f := range found {
		if !slices.Contains(ids, f.ID) {
			ids = append(ids, f.ID)
		}
	}
	if len(ids) == 0 {
		return "-"
	}
	return api.Some(ids)
}

// NodeCheck writes the verdict first, then the findings, and then each pod's fate.
func NodeCheck(w io.Writer, n api.NodeCheck) error {
	var out page
	verdict := "Node " + n.Name + " is safe to reboot."
	if n.MayPass {
		verdict = "Node " + n.Name + " is not safe to reboot now, but may be later."
	} else if !n.Safe {
		verdict = "Node " + n.Name + " is not safe to reboot."
	}
	out.say(0, verdict)
	out.say(0, fmt.Sprintf("Stopping its %s takes about %s.", count(len(n.Pods), "pod"), n.Seconds))
	out.blank()
	out.findings(n.Findings)
	for _, group := range []struct {
		fate  api.Fate
		title string
	}{{api.Lost, "Never started again:"}, {api.Stays, "Down until the node is back:"}, {api.Moves, "Replaced on another node:"}} {
		if n.Count(group.fate) > 0 {
			out.say(0, group.title)
		}
		for _, p := range n.Pods {
			if p.Fate == group.fate {
				out.say(2, fateOf(p))
			}
		}
	}
	return out.writeTo(w)
}

func fateOf(p api.PodFate) string {
	line := p.Namespace + "/" + p.Name
	if p.Why != "" {
		line += ": " + p.Why
	}
	if len(p.Accepted) > 0 {
		line += " (accepts: " + strings.Join(p.Accepted, ", ") + ")"
	}
	if len(p.Killed) > 0 {
		line += " (killed: " + strings.Join(p.Killed, ", ") + ")"
	}
	return line
}
