package shutdown

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// stopContainers runs pod's graph, and again for containers that start behind
// its back. It reports whether the runtime then shows none running.
func (r *Run) stopContainers(ctx context.Context, pod inventory.Pod, limit time.Duration) bool {
	before := r.ledger.pod(pod.UID())
	r.write(entry{Pod: pod.UID(), State: report.Stopping, Limit: limit})
	if before.State.Before(report.Stopping) && before.result(report.Stop) == report.Skipped {
		r.step(pod.UID(), report.Stop, nil, "late, as a network mount had to go first")
	}
	graph := pod.Graph()
	if spent := r.now() - before.startAt; before.State == report.Stopping { // resumed, with the deadlines that it had
		graph.Elapsed = max(graph.Elapsed, spent)
		if before.limit > 0 {
			limit = max(1, before.limit-spent)
		}
	}

	var err error
	for range maxSweeps {
		graph.Limit = limit
		if err = r.runGraph(ctx, pod, graph); err == nil {
			err = r.idle(ctx, pod)
		}
		if !errors.Is(err, runtime.ErrRunning) {
			break
		}
		pods, _ := r.list(ctx) // without a new list, the old one is tried again
		if now, ok := inventory.Find(pods, pod.UID()); ok {
			pod, graph = now, now.Graph()
			r.enter(pod, before.Wave)
		}
	}
	if ctx.Err() != nil {
		return false
	}
	state := report.Stopped
	if !errors.Is(err, errNoRecord) {
		r.recordExits(ctx, pod.UID(), pod.Latest)
		if err != nil {
			state = report.LeftRunning
		}
	}
	r.guardJob(ctx, pod)
	if err != nil {
		r.step(pod.UID(), report.Stop, err, "")
	}
	r.write(entry{Pod: pod.UID(), State: state})
	return err == nil
}

func (r *Run) runGraph(ctx context.Context, pod inventory.Pod, graph ordering.Pod) error {
	c := containers{Node: r.node, run: r, pod: pod, hookAges: map[string]time.Duration{}}
	for i, container := range graph.Containers {
		switch hook := r.ledger.hook(pod.Running[container.Name].ID); {
		case hook.over:
			graph.Containers[i].HasHook = false
		case pod.Spec.DeletionTimestamp != nil:
			c.hookAges[container.Name] = graph.Elapsed
		case hook.startAt > 0:
			c.hookAges[container.Name] = r.now() - hook.startAt
		}
	}
	if podspec.IsJob(pod.Spec) {
		watching, stopWatching := context.WithCancel(ctx)
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stopWatching()
		wg.Go(func() {
			// Its sidecars may take long, and the power may go before they have ended.
			if r.awaitWork(watching, pod) {
				r.guardJob(ctx, pod)
			}
		})
	}
	origin, leave := r.now(), r.rush.join()
	err := ordering.Run(ctx, graph, c, func(e ordering.Event) {
		r.rush.step()
		r.ledger.write(entry{At: origin, Pod: pod.UID(), Event: &e, ContainerID: pod.Running[e.Container].ID})
	})
	leave()
	return err
}
