package findings

import (
	"fmt"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
)

var sidecarStarved = rule{api.Rule{
	ID: "sidecar-starved", Severity: api.Warning,
	Summary: "The grace period runs out while a sidecar waits for other containers to end.",
	Detail:  "Sidecars share the pod's grace period with the containers that stop before them. When the grace period is over, the kubelet signals all sidecars that are still waiting, and kills them 2 s later.",
}, func(s subject) (found []finding) {
	ends := s.ends()
	for _, c := range slices.Backward(s.plan.Containers) { // a container comes before the sidecars that wait for it
		for _, other := range c.WaitsFor {
			if ends[other] >= api.Seconds(s.plan.GracePeriodSeconds) && ends[other] >= s.since(c.SignalAt) {
				found = append(found, finding{
					container: c.Name, remedy: s.moreTime("sidecar-starved"),
					message: fmt.Sprintf("It waits for %q, which runs until %s, and the grace period is %ds. So it is signalled at %s with only 2s left.",
						other, ends[other], s.plan.GracePeriodSeconds, s.since(c.SignalAt)),
				})
				break
			}
		}
	}
	return found
}}

// ends returns the earliest that each container can end.
func (s subject) ends() map[string]api.Seconds {
	ends := map[string]api.Seconds{}
	for _, c := range s.plan.Containers {
		ends[c.Name] = s.since(c.EndAt)
	}
	return ends
}
