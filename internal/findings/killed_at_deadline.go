package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/report"
)

func killedAtDeadline(s subject) (found []report.Finding) {
	for _, c := range s.plan.Containers {
		if c.Killed {
			found = append(found, report.Finding{
				ID: "killed-at-deadline", Severity: report.Error, Container: c.Name,
				Message: fmt.Sprintf("It needs more than the %s it has left after its stop signal, so it is killed.", *c.KillAt-*c.SignalAt),
				Remedy:  "Make it exit sooner, or give the pod a longer grace period.",
			})
		}
	}
	return found
}
