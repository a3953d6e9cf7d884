package findings

import (
	"fmt"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
)

var killedAtDeadline = rule{api.Rule{
	ID: "killed-at-deadline", Severity: api.Error,
	Summary: "A container needs longer to exit than it has before SIGKILL.",
	Detail: "A container has the grace period, less the time that its hook takes. A sidecar also loses the time that it waits for the other containers. You declare the exit time with the annotation exit-after.winddown.dev/CONTAINER. " +
		"A container that never exits is not reported if its grace period is 2 s or less, since it is then meant to be killed.",
}, func(s subject) (found []finding) {
	for _, c := range slices.Backward(s.plan.Containers) { // a container comes before the sidecars that wait for it
		if !c.Killed || c.Early { // that is grace-cut-by-node
			continue
		}
		needs := "never exits by itself"
		if exit := podspec.ExitTime(s.spec, podspec.Container(s.spec, c.Name)).AtLeast; exit != ordering.Never {
			needs = fmt.Sprintf("needs %s to exit", api.SecondsOf(exit))
		} else if podspec.Grace(s.spec) <= ordering.MinStopTimeout {
			continue
		}
		found = append(found, finding{
			container: c.Name, remedy: s.moreTime("killed-at-deadline"),
			message: fmt.Sprintf("It %s, and is killed %s after its stop signal.", needs, *c.KillAt-*c.SignalAt),
		})
	}
	return found
}}
