package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
)

// Span rounds to seconds, and leaves out the units that are zero at the end.
func Span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Second).String())
}

// Roll writes a row for each node, and then how the roll stands.
func Roll(w io.Writer, r *resource.Roll) error {
	var out page
	out.rolledNodes(r.Status.Nodes)
	out.standing(r)
	return out.writeTo(w)
}

// rolledNodes only counts the pending ones that have nothing to say.
func (out *page) rolledNodes(nodes []resource.RolledNode) {
	shown := slices.DeleteFunc(slices.Clone(nodes), func(n resource.RolledNode) bool { return n.State == resource.NodePending && n.Message == "" })
	if len(shown) == 0 {
		return
	}
	names := len("NODE")
	for _, n := range shown {
		names = max(names, len(n.Name))
	}
	row := func(name, state, took, harm string) {
		out.say(0, fmt.Sprintf("%-*s  %-10s  %-7s  %s", names, name, state, took, harm))
	}
	row("NODE", "STATE", "TIME", "HARM")
	for _, n := range shown {
		took, harm := "-", "-"
		switch n.State {
		case resource.NodeRebooting:
			took = Span(max(0, time.Since(n.Order.GivenAt.Time)))
		case resource.NodeDone:
			took, harm = Span(time.Duration(n.Seconds)*time.Second), harmOf(n)
		}
		if row(n.Name, stateOf(n), took, harm); reasonOf(n) != "" {
			out.wrap(2, 2, reasonOf(n))
		}
	}
	if rest := len(nodes) - len(shown); rest > 0 {
		out.say(0, fmt.Sprintf("and %d more pending", rest))
	}
	out.blank()
}

func stateOf(n resource.RolledNode) string {
	if n.State == resource.NodeRebooting {
		return cmp.Or(string(n.Stage), "Ordered")
	}
	return string(n.State)
}

func harmOf(n resource.RolledNode) string {
	if n.Message != "" {
		return "unknown"
	}
	return cmp.Or(api.JoinHarm(n.Harm), "none")
}

func reasonOf(n resource.RolledNode) string {
	if len(n.Findings) > 0 {
		return strings.TrimSpace(n.Message + " (" + strings.Join(n.Findings, ", ") + ")")
	}
	return n.Message
}

func (out *page) standing(r *resource.Roll) {
	s := r.Status
	if s.Phase == resource.RollRunning && s.ExpectedEnd != nil {
		left := "It should end soon."
		if d := time.Until(s.ExpectedEnd.Time); d >= time.Second {
			left = "It has about " + Span(d) + " left."
		}
		s.Message = fmt.Sprintf("%d of %s rebooted. %s", s.Count(resource.NodeDone), count(len(s.Nodes), "node"), left)
	}
	out.wrap(0, 0, fmt.Sprintf("Roll %s is %s. %s", r.Name, cmp.Or(s.Phase, "waiting for the controller"), s.Message))
	if i := slices.IndexFunc(s.Nodes, func(n resource.RolledNode) bool { return len(n.Harm) > 0 }); i >= 0 {
		out.say(0, "For the details of a node's harm, run: winddown report --node "+s.Nodes[i].Name)
	}
	if i := slices.IndexFunc(s.Nodes, func(n resource.RolledNode) bool { return len(n.Findings) > 0 }); i >= 0 {
		out.say(0, "For a finding's remedy, run: winddown check --node "+s.Nodes[i].Name)
	}
}

// LiveRoll draws a roll as it happens. A terminal shows the nodes that are under way, and gets a
// line when one ends. Anything else gets a line for each change.
type LiveRoll struct {
	screen
	// last has the latest line about each node.
	last map[string]string
}

// NewLiveRoll takes a terminal of that many rows, or a plain stream if rows is 0.
func NewLiveRoll(w io.Writer, rows int) *LiveRoll {
	return &LiveRoll{screen{w: w, rows: rows}, map[string]string{}}
}

// Update draws what is new in r. With last, it leaves the screen ready for a summary.
func (l *LiveRoll) Update(r *resource.Roll, last bool) error {
	var settled, growing page
	tell := func(key, text string) {
		if l.last[key] != text {
			l.last[key] = text
			settled.wrap(0, 10, time.Now().Format(time.TimeOnly)+"  "+text)
		}
	}
	var open []resource.RolledNode
	for _, n := range r.Status.Nodes {
		switch {
		case n.State == resource.NodeDone:
			tell(n.Name, fmt.Sprintf("%s: Done after %s. Harm: %s.", n.Name, Span(time.Duration(n.Seconds)*time.Second), harmOf(n)))
		case l.rows > 0 && (n.State == resource.NodePending || n.State == resource.NodeRebooting):
			open = append(open, n)
		case n.State != resource.NodePending || n.Message != "":
			tell(n.Name, fmt.Sprintf("%s: %s. %s", n.Name, stateOf(n), reasonOf(n)))
		}
	}
	switch key := fmt.Sprint(r.Status.Phase, r.Status.Progress); {
	case last:
		settled.blank()
	case l.rows > 0:
		growing.standing(r)
		growing.blank()
		slices.SortStableFunc(open, func(a, b resource.RolledNode) int { return cmp.Compare(b.State, a.State) }) // Rebooting before Pending
		growing.rolledNodes(open)
	case l.last[""] != key:
		l.last[""] = key
		settled.standing(r)
	}
	return l.show(settled, growing)
}

// Clear erases what the next update would, so that something else can be printed.
func (l *LiveRoll) Clear() { _ = l.show(nil, nil) } // the next update fails too
