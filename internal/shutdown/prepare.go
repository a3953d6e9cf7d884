package shutdown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
)

const prepareInterval = time.Second

// prepare holds a shutdown that can be refused back, with the kubelet still running, until
// it has read all that it needs and no Service depends on this node. It calls the shutdown
// off if that does not come about in time.
func (e *execution) prepare(ctx context.Context) error {
	e.profile = e.host.Fence.Profile(ctx)
	ctx, cancel := clock.Until(ctx, e.cancelled)
	defer cancel()
	var obstacle error
	for status := e.Status(); status.IsOptional(); status = e.Status() {
		before := obstacle
		switch obstacle = e.obstacle(ctx); {
		case ctx.Err() != nil:
			return nil
		case obstacle == nil:
			if e.surveyed = true; before != nil {
				e.Step("", api.Prepare, nil, "every Service has an endpoint on another node")
			}
			return nil
		case errors.Is(obstacle, replace.ErrHopeless) || e.Now() >= cmp.Or(status.Wait, status.Budget/2):
			if e.Step("", api.Prepare, obstacle, ""); e.refuse(obstacle) {
				return nil
			}
			continue
		case before == nil || before.Error() != obstacle.Error():
			e.Step("", api.Prepare, journal.Waiting(obstacle.Error()), "")
		}
		clock.Sleep(ctx, prepareInterval)
	}
	if obstacle != nil {
		e.Step("", api.Prepare, journal.Skipped("the shutdown can no longer be refused"), "")
	}
	return nil
}

// obstacle takes whatever cannot be read for one.
func (e *execution) obstacle(ctx context.Context) error {
	if _ = e.announce(ctx); !e.Status().Done(api.Announce) { // or a replacement might start on this node
		return errors.New("the node cannot be cordoned: " + api.DetailOf(e.Report().Shutdown.Steps, api.Announce))
	}
	pods := e.pods.fresh(ctx)
	if err := e.pods.survey(ctx, e.host.Cluster, pods, e.policy, e.profile); err != nil {
		return fmt.Errorf("the cluster cannot be read: %w", err)
	}
	if e.Status().Done(api.Fence) { // it was resumed, and each pod's own steps take it from here
		return nil
	}
	return e.preparation.Advance(ctx, pods, e.pods.moves)
}
