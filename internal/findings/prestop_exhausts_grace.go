package findings

import (
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

func preStopExhaustsGrace(s subject) (found []report.Finding) {
	grace := podspec.Seconds(s.plan.GracePeriodSeconds)
	for _, c := range s.plan.Containers {
		hook := podspec.HookLength(s.spec, podspec.Container(s.spec, c.Name)).AtLeast
		if hook == 0 || grace-hook.Truncate(time.Second) > ordering.MinStopTimeout {
			continue
		}
		remedy := "Make the hook end by itself."
		if hook != ordering.Never {
			remedy = fmt.Sprintf("Shorten the hook, or make the grace period %s plus the time the container needs to exit.", report.SecondsOf(hook))
		}
		found = append(found, report.Finding{
			ID: "prestop-exhausts-grace", Severity: report.Error, Container: c.Name,
			Message: fmt.Sprintf("The preStop hook uses up the %ds grace period, which leaves 2s between the stop signal and SIGKILL.", s.plan.GracePeriodSeconds),
			Remedy:  remedy,
		})
	}
	return found
}
