package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

var watchesLeftOpen = rule{api.Rule{
	ID: "watches-left-open", Severity: api.Warning,
	Summary: "An API server waits for its clients' watches when it stops.",
	Detail:  "By default kube-apiserver does not end its clients' watches, and waits for its request timeout of 60 s. Every kubelet and controller holds watches. Under kubeadm's grace period of 30 s the API server is therefore killed, and delays its node's shutdown by those 30 s.",
}, func(s subject) (found []finding) {
	for _, c := range s.plan.Containers {
		if wait := api.SecondsOf(podspec.WatchWait(podspec.Container(s.spec, c.Name))); wait > 0 {
			found = append(found, finding{
				container: c.Name, field: "command",
				message: fmt.Sprintf("After its stop signal it waits up to %s for watches that its clients keep open.", wait),
				remedy:  remedy("Add to its command, and to kubeadm's apiServer.extraArgs:", "- "+podspec.EndWatchesFlag),
			})
		}
	}
	return found
}}
