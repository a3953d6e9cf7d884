package render

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
)

// Status draws the lines that go above the address table.
func Status(w io.Writer, s api.AgentStatus) error {
	var out page
	out.say(0, "Mode:     "+s.Mode)
	out.say(0, "Lock:     "+lockText(s.Lock))
	out.say(0, "Fence:    "+fenceText(s.Fence))
	out.say(0, "Shutdown: "+progressText(s.Shutdown))
	if p := s.Shutdown; p != nil && p.Stage.IsAwaited() {
		out.say(0, strings.TrimSuffix("Stage:    "+string(p.Stage)+". "+p.WaitingFor, " "))
	}
	out.blank()
	return out.writeTo(w)
}

func lockText(l api.LockStatus) string {
	text := "not held"
	if l.Held {
		text = fmt.Sprintf("held, and logind waits up to %s for it", l.LimitSeconds)
	}
	if l.Detail != "" {
		text += " (" + l.Detail + ")"
	}
	return text
}

func fenceText(f api.FenceStatus) string {
	switch {
	case !f.Up:
		return "down (" + f.Detail + ")"
	case f.Until.IsZero():
		return "up (" + f.Detail + ")"
	default:
		return fmt.Sprintf(`up (%s) until %s, or "winddown resume"`, f.Detail, f.Until.UTC().Format(time.RFC3339))
	}
}

func progressText(p *api.Progress) string {
	if p == nil {
		return "none under way"
	}
	text := string(p.Outcome)
	if p.Outcome == api.Unfinished {
		if text = "under way"; p.Wave != "" {
			text += " in wave " + p.Wave
		}
	}
	text += fmt.Sprintf(", %d of %s stopped; started by %s at %s, budget %s", p.Stopped, count(p.Pods, "pod"), p.Cause, p.StartedAt.UTC().Format(time.RFC3339), p.BudgetSeconds)
	if p.GoingDown {
		text += "; the machine is going down"
	}
	return text
}
