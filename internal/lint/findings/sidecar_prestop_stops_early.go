package findings

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
)

var sidecarPreStopStopsEarly = rule{api.Rule{
	ID: "sidecar-prestop-stops-early", Severity: api.Warning,
	Summary: "A sidecar's preStop hook shuts it down ahead of the containers that it serves.",
	Detail:  "The kubelet holds back a sidecar's stop signal until the other containers have exited, but starts its hook at once. A hook counts as a shutdown if it kills a process, calls a quit or shutdown path, or has stop, quit or shutdown as an argument. A hook that first waits for something else does not count.",
}, func(s subject) (found []finding) {
	ends := s.ends()
	for _, c := range s.plan.Containers {
		if c.PreStop == nil || c.PreStop.Error != "" || len(c.WaitsFor) == 0 {
			continue
		}
		after, quits := hookQuits(podspec.PreStop(podspec.Container(s.spec, c.Name)))
		last := c.WaitsFor[0]
		for _, other := range c.WaitsFor {
			if ends[other] > ends[last] {
				last = other
			}
		}
		if at := api.SecondsOf(after); quits && (at == 0 || at < ends[last]) {
			found = append(found, finding{
				container: c.Name, field: "preStop",
				message: fmt.Sprintf("Its preStop hook shuts it down at %s, without waiting for %q%s.", at, last, until(ends[last])),
				remedy:  remedy("Remove the hook, as a sidecar gets its stop signal in order. In a patch, that is:", "lifecycle:", "  preStop: null"),
			})
		}
	}
	return found
}}

func hookQuits(hook *corev1.LifecycleHandler) (after time.Duration, quits bool) {
	if hook.Exec != nil {
		return shell.Quits(hook.Exec.Command)
	}
	return 0, hook.HTTPGet != nil && shell.QuitsAt(hook.HTTPGet.Path)
}

func until(end api.Seconds) string {
	if end == 0 {
		return ""
	}
	return fmt.Sprintf(", which runs until at least %s", end)
}
