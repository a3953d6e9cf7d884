package agent

import (
	"context"
	"encoding/json"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
)

// publishInterval spaces out the writes, which every watcher of Nodes has to read.
const publishInterval = time.Minute

// publish keeps on the Node what a plan of it needs from this agent: its policy, and
// the durations that it has learned for the pods that run here.
func (a *Agent) publish(ctx context.Context) {
	var published kube.NodeSettings
	for wait := time.Second; clock.Sleep(ctx, wait); {
		policy, _ := json.Marshal(a.settings.Publish()) // both are plain data
		learned, _ := json.Marshal(a.history.Of(inventory.SpecsAsRunning(a.snapshot())))
		settings := kube.NodeSettings{Config: string(policy), Durations: string(learned)}
		if wait = min(2*wait, publishInterval); settings != published && a.manager.Current() == nil && a.host.Publish(ctx, settings) == nil {
			published = settings
		}
	}
}
