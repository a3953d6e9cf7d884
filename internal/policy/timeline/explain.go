package timeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/ordering"
)

func explain(p api.Pod, c api.Container, ends map[string]*api.Seconds) string {
	clauses := []string{explainHook(c), explainWait(p, c, ends), explainEnd(p, c)}
	return strings.Join(slices.DeleteFunc(clauses, func(s string) bool { return s == "" }), "; ")
}

func explainHook(c api.Container) string {
	switch h := c.PreStop; {
	case h == nil || h.End == nil:
		return ""
	case h.ByKubelet:
		return fmt.Sprintf("ran no preStop, and gave the kubelet's %s to end", *h.End-h.Start)
	case h.Assumed:
		return fmt.Sprintf("preStop is assumed to take %s", *h.End-h.Start)
	case h.Abandoned:
		return fmt.Sprintf("preStop used up all of its %s", *h.End-h.Start)
	case h.Error != "":
		return "preStop failed: " + h.Error
	default:
		return fmt.Sprintf("preStop took %s", *h.End-h.Start)
	}
}

func explainWait(p api.Pod, c api.Container, ends map[string]*api.Seconds) string {
	if c.SignalAt == nil {
		return ""
	}
	lastEnd := p.StartAt
	if c.PreStop != nil && c.PreStop.End != nil {
		lastEnd = *c.PreStop.End
	}
	var last string
	var unfinished []string
	for _, name := range c.WaitsFor {
		if end := ends[name]; end == nil || *end > *c.SignalAt {
			unfinished = append(unfinished, name)
		} else if *end > lastEnd {
			last, lastEnd = name, *end
		}
	}
	switch {
	case len(unfinished) > 0 && c.SignalAssumed:
		return "is expected to give up waiting for " + strings.Join(unfinished, ", ") + " when the pod's time runs out"
	case len(unfinished) > 0:
		return "gave up waiting for " + strings.Join(unfinished, ", ") + " when the pod's time ran out"
	case last != "":
		return "waited for " + last + " to end"
	default:
		return ""
	}
}

func explainEnd(p api.Pod, c api.Container) string {
	switch {
	case c.Killed && c.EndAssumed:
		return fmt.Sprintf("killed if it still runs %s after its signal, as is expected", *c.KillAt-*c.SignalAt)
	case c.Killed && c.Early:
		return fmt.Sprintf("killed within its %ds grace period, to meet the deadline", p.GracePeriodSeconds)
	case c.Killed && c.KillAt != nil && (*c.KillAt-*c.SignalAt).String() == api.SecondsOf(ordering.MinStopTimeout).String():
		return fmt.Sprintf("killed, as the %ds grace period left it only the 2s minimum", p.GracePeriodSeconds)
	case c.Killed:
		return fmt.Sprintf("killed, as it outlived the %ds grace period", p.GracePeriodSeconds)
	case c.Error != "":
		return "not stopped: " + c.Error
	case c.EndAt == nil && p.State == api.LeftRunning:
		return "left running"
	case c.EndAt != nil && c.SignalAt == nil && !p.ByKubelet:
		return "ended before it was signalled"
	default:
		return ""
	}
}
