package shutdown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/runtime"
)

// stopContainers runs pod's graph, and again for containers that start behind
// its back. It reports whether the runtime then shows none running.
func (r *Run) stopContainers(ctx context.Context, pod inventory.Pod, limit time.Duration) bool {
	before := r.ledger.pod(pod.UID())
	r.write(entry{Pod: pod.UID(), State: report.Stopping})
	if slices.ContainsFunc(before.Steps, func(s report.Step) bool { return s.Phase == report.Stop }) {
		r.step(pod.UID(), report.Stop, nil, "late, as a network mount had to go first")
	}
	graph := pod.Graph()
	if before.State == report.Stopping { // resumed, with the deadlines that it had
		graph.Elapsed = max(graph.Elapsed, r.now()-before.startAt)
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
	r.recordExits(ctx, pod)
	r.guardJob(ctx, pod)
	if err != nil {
		r.step(pod.UID(), report.Stop, err, "")
		r.write(entry{Pod: pod.UID(), State: report.LeftRunning})
	}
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
				r.recordExits(ctx, pod)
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

// recordTimeout is how far the runtime may lag behind the containers' processes.
const recordTimeout = 2 * time.Minute

// idle returns nil once CRI shows nothing running in pod, whose graph has been
// run. No other proof of an exit counts.
func (r *Run) idle(ctx context.Context, pod inventory.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	for name, instance := range pod.Running {
		if _, err := r.node.Runtime.AwaitRecord(ctx, instance.ID); err != nil {
			return fmt.Errorf("container %q: %w", name, err)
		}
	}
	for _, id := range pod.Sandboxes {
		if err := r.node.Runtime.Idle(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// recordExits adds the codes that the direct path does not see, and the containers
// that ended before their turn or while the agent was down.
func (r *Run) recordExits(ctx context.Context, pod inventory.Pod) {
	for _, c := range r.ledger.pod(pod.UID()).Containers {
		if c.EndAt != nil && *c.ExitCode != runtime.ExitUnknown {
			continue
		}
		status, err := runtime.Status{ExitCode: runtime.ExitUnknown}, error(nil)
		if id, ok := pod.Latest[c.Name]; ok {
			status, err = r.node.Runtime.Status(ctx, id)
		}
		if err == nil && !status.Running && c.EndAt != nil {
			r.write(entry{Pod: pod.UID(), Exit: &exitNote{c.Name, status.ExitCode}})
		} else if err == nil && !status.Running {
			end := ordering.Event{Container: c.Name, Kind: ordering.Ended, At: max(0, status.FinishedAt.Sub(r.start)), ExitCode: status.ExitCode}
			r.ledger.write(entry{Pod: pod.UID(), Event: &end})
		}
	}
}

// containers is the [ordering.Runtime] of one pod.
type containers struct {
	*Node
	run *Run
	pod inventory.Pod
	// hookAges has, by container, how long ago someone else began its hook:
	// the kubelet, or this agent before a crash.
	hookAges map[string]time.Duration
}

func (c containers) PreStop(ctx context.Context, name string) error {
	spec, id := podspec.Container(c.pod.Spec, name), c.pod.Running[name].ID
	hook := podspec.PreStop(spec)
	switch age, begun := c.hookAges[name]; {
	case !begun:
		target := probes.Target{Container: spec, ContainerID: id, Execer: c.Runtime}
		if len(c.pod.IPs) > 0 {
			target.IP = c.pod.IPs[0]
		}
		return target.PreStop(ctx, hook)
	case hook.Exec != nil:
		_ = c.Runtime.AwaitExecs(ctx, id) // a runtime that cannot tell leaves nothing to wait for
	case hook.Sleep != nil:
		clock.Sleep(ctx, podspec.Seconds(hook.Sleep.Seconds)-age)
	default: // nothing shows when someone else's request ends
		length := podspec.HookLength(c.pod.Spec, spec)
		if length.Assumed {
			length.Duration = podspec.StrictGraph(c.pod.Spec).Grace / 2
		}
		clock.Sleep(ctx, length.Duration-age)
	}
	return nil
}

func (c containers) Wait(ctx context.Context, name string) (int32, error) {
	return c.Exits.Wait(ctx, c.pod.Running[name].ID)
}
