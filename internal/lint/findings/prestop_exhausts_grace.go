package findings

import (
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
)

var preStopExhaustsGrace = rule{api.Rule{
	ID: "prestop-exhausts-grace", Severity: api.Error,
	Summary: "A preStop hook uses up the grace period, and leaves its container only 2 s to exit.",
	Detail:  "The hook counts against the grace period. When the grace period is used up, the kubelet abandons the hook and sends the stop signal, and SIGKILL follows 2 s later.",
}, func(s subject) (found []finding) {
	grace := podspec.Seconds(s.plan.GracePeriodSeconds)
	for _, c := range s.plan.Containers {
		if c.PreStop == nil {
			continue
		}
		hook := podspec.HookLength(s.spec, podspec.Container(s.spec, c.Name)).AtLeast
		if hook == 0 || grace-hook.Truncate(time.Second) > ordering.MinStopTimeout {
			continue
		}
		takes := "never ends"
		if hook != ordering.Never {
			takes = "takes " + api.SecondsOf(hook).String()
		}
		found = append(found, finding{
			container: c.Name, field: "preStop", remedy: s.moreTime("prestop-exhausts-grace"),
			message: fmt.Sprintf("The preStop hook %s and the grace period is %ds, which leaves 2s between the stop signal and SIGKILL.", takes, s.plan.GracePeriodSeconds),
		})
	}
	return found
}}
