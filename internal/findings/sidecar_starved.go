package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/report"
)

func sidecarStarved(s subject) (found []report.Finding) {
	ends := map[string]report.Seconds{}
	for _, c := range s.plan.Containers {
		ends[c.Name] = *c.EndAt
	}
	for _, c := range s.plan.Containers {
		for _, other := range c.WaitsFor {
			if ends[other]-s.plan.StartAt >= report.Seconds(s.plan.GracePeriodSeconds) && ends[other] >= *c.SignalAt {
				found = append(found, report.Finding{
					ID: "sidecar-starved", Severity: report.Warning, Container: c.Name,
					Message: fmt.Sprintf("The grace period runs out while this sidecar waits for %q, so it gets only 2s, and not in turn.", other),
					Remedy:  "Make the grace period cover the main containers and each sidecar after them.",
				})
				break
			}
		}
	}
	return found
}
