package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
)

const cellWidth = 18

// Comparison sets each container's times under each trigger side by side.
func (detail Detail) Comparison(w io.Writer, c api.Comparison) error {
	var out page
	row := func(name string, cell func(api.Document) string) {
		cells := []string{fmt.Sprintf("%-*s", nameWidth, clip(name, nameWidth))}
		for _, plan := range c.Plans {
			cells = append(cells, fmt.Sprintf("%-*s", cellWidth, clip(cell(plan), cellWidth)))
		}
		out.say(2, strings.Join(cells, "  "))
	}
	header := func() { row("", func(d api.Document) string { return string(d.Trigger) }) }
	out.findingsIn(detail, c.Findings)
	for i, pod := range c.Plans[0].Pods {
		if len(pod.Containers) == 0 || !detail.Timelines {
			continue
		}
		out.say(0, pod.Key())
		header()
		for j, container := range inStopOrder(pod.Containers) {
			row(container.Name, func(d api.Document) string { return span(inStopOrder(d.Pods[i].Containers)[j]) })
		}
		row("(grace period)", func(d api.Document) string { return fmt.Sprint(d.Pods[i].GracePeriodSeconds, "s") })
		out.blank()
	}
	out.say(0, "All pods")
	header()
	row("worst case", func(d api.Document) string { return d.WorstCase().String() })
	row("stopped by", func(d api.Document) string { return marked(d.Seconds, d.Assumed()) })
	row("killed", func(d api.Document) string { return count(d.Killed(), "container") + guess(d.Assumed()) })
	row("hooks run", func(d api.Document) string { return fmt.Sprint(d.Hooks()) })
	row("traffic withdrawn", func(d api.Document) string { return withdrawal[d.Trigger] })
	out.blank()
	out.sizing(c.Sizing)
	out.input(c.Input)
	out.say(0, "Times run from the stop signal to the end.   X SIGKILL   ? rests on a guess")
	return out.writeTo(w)
}

var withdrawal = map[api.Trigger]string{api.Delete: "as the stop begins", api.NodeShutdown: "after the stop", api.Winddown: "before the stop"}

func span(c api.Container) string {
	text := marked(*c.SignalAt, c.SignalAssumed) + " to " + marked(*c.EndAt, c.EndAssumed)
	if c.Killed {
		text += " X"
	}
	return text
}

func (out *page) sizing(s *api.Sizing) {
	if s == nil {
		return
	}
	out.say(0, "The smallest budget that cuts no pod short:")
	out.say(2, "winddown: "+budgetOf(s))
	prose, settings, _ := strings.Cut(kubeletOf(s), "\n")
	out.say(2, "or the kubelet: "+prose)
	out.verbatim(settings)
	for _, note := range caveats(s) {
		out.say(2, note)
	}
	out.blank()
}

func budgetOf(s *api.Sizing) string {
	if s.BudgetSeconds == 0 {
		return "none, as it would be over 24h"
	}
	return fmt.Sprintf("--budget=%ds", s.BudgetSeconds)
}

// kubeletOf has the form of a remedy. It gives the same settings as the findings, if they give any.
func kubeletOf(s *api.Sizing) string {
	if s.AdvisedConfig != "" {
		return fmt.Sprintf("%ds to answer the findings too, with\n%s", s.AdvisedSeconds, s.AdvisedConfig)
	}
	return fmt.Sprintf("%ds, with\n%s", s.KubeletSeconds, s.KubeletConfig)
}

func caveats(s *api.Sizing) []string {
	notes := []string{
		"logind's InhibitDelayMaxSec has to be longer.",
		"This leaves no time to wait for replacements, so do not lower winddown's budget to it. \"winddown check\" says if they need more.",
	}
	if s.AssumedPods > 0 {
		notes = append(notes, fmt.Sprintf("This allows the whole grace period to %s with assumed durations.", count(s.AssumedPods, "pod")))
	}
	if n := len(s.KilledPods); n > 0 {
		notes = append(notes, fmt.Sprintf("Whatever the budget, the grace period is too short in %s, such as %s. Mend that, and plan again.", count(n, "pod"), s.KilledPods[0]))
	}
	return notes
}
