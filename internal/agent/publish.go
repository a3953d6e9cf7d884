package agent

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/problem"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

// publishInterval spaces out the writes, which every watcher of Nodes has to read.
const publishInterval = time.Minute

// publisher keeps the agent's settings and its last report on the Node.
type publisher struct {
	*core
	observer *observer
}

// publish keeps on the Node what a plan of it needs from this agent: its policy, and
// the durations that it has learned for the pods that run here.
func (p *publisher) publish(ctx context.Context) {
	var published [2]string
	for wait := time.Second; clock.Sleep(ctx, wait); {
		policy, _ := json.Marshal(p.settings.Under(p.host.Fence.Profile(ctx)).Publish()) // both are plain data
		learned, _ := json.Marshal(p.observer.history.Of(inventory.SpecsAsRunning(p.observer.snapshot())))
		settings := [2]string{string(policy), string(learned)}
		annotations := map[string]*string{api.SettingsAnnotation: &settings[0], api.DurationsAnnotation: &settings[1]}
		if wait = min(2*wait, publishInterval); settings != published && p.manager.Stopping() == nil && p.host.Publish(ctx, annotations) == nil {
			published = settings
		}
	}
}

// publishReports publishes what a shutdown cannot wait to: its start, in case the power goes
// before its end, and whatever did not reach the API server in time, as after the next boot.
func (p *publisher) publishReports(ctx context.Context) {
	problems := problem.Log{Logger: p.log, Failed: "cannot publish the last shutdown yet", Recovered: "published the last shutdown"}
	var published api.Summary
	for wait := time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-p.observer.reportChanged:
			wait = time.Second
			continue
		case <-time.After(wait):
			wait = min(2*wait, publishInterval)
		}
		doc, err := p.lastReport()
		if err != nil || doc.Shutdown == nil {
			continue
		}
		now := doc.Summary()
		if reflect.DeepEqual(now, published) || (now.Outcome == api.Unfinished && now.StartedAt.Equal(published.StartedAt)) {
			continue
		}
		err = shutdown.Publish(ctx, p.host.Cluster, doc)
		if problems.Note(err); err == nil {
			published = now
		}
	}
}
