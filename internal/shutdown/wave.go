package shutdown

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/plan"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/report/timeline"
	"github.com/winddown-dev/winddown/internal/shutdown/graph"
	"github.com/winddown-dev/winddown/ordering"
)

// maxSweeps bounds how often a wave, or a pod, goes back for late starters.
const maxSweeps = 3

// wave stops the pods of wave i, and any that earlier waves had to leave. It
// returns when they are dealt with or its time is up. Their stops go on.
func (r *Run) wave(ctx context.Context, i int) {
	pods := r.due(ctx, i)
	if len(pods) == 0 {
		return
	}
	deadline, resumed := r.ledger.deadline(i)
	if !resumed {
		deadline = r.now() + r.allot(i, pods)
	}
	mark := func(deadline time.Duration) { r.write(entry{Wave: &waveMark{i, r.policy.Waves[i].Name, deadline}}) }
	mark(deadline)
	r.sweep(ctx, i, pods, deadline)
	if ctx.Err() == nil || r.now() >= deadline { // or else the agent is stopping, and the wave is not over
		mark(min(deadline, r.now()))
		r.saveReport()
	}
}

// allot returns wave i's share of the time that is left.
func (r *Run) allot(i int, due []inventory.Pod) time.Duration {
	layout := plan.Layout(r.survey.targets(r.pods), r.policy)[i:]
	layout[0].Pods, layout[0].Reserve = nil, r.policy.Waves[i].Reserve
	for _, pod := range due {
		layout[0].Pods = append(layout[0].Pods, pod.Graph())
	}
	return ordering.Allot(r.policy.StopBudget()-r.now(), layout)
}

// sweep withdraws and stops pods, and then any others that have become due.
func (r *Run) sweep(ctx context.Context, i int, pods []inventory.Pod, deadline time.Duration) {
	wave, cancel := context.WithDeadline(ctx, r.at(deadline))
	defer cancel()
	for n := 1; len(pods) > 0; n++ {
		if slices.ContainsFunc(pods, isControlPlane) {
			r.receipt(wave)
		}
		withdraw := func(pods ...inventory.Pod) {
			r.withdraw(wave, pods, ordering.SettleWithin(deadline-r.now(), r.policy.SettleOf(i)))
		}
		// A pod that hands over goes at its own pace, and holds up no other.
		var together []inventory.Pod
		for _, pod := range pods {
			if !r.owesHandover(pod) {
				together = append(together, pod)
				continue
			}
			r.launch(ctx, pod, deadline, func() {
				r.handOver(ctx, pod, ordering.HandoverWithin(deadline-r.now(), r.policy.SettleOf(i), pod.Graph()), 0)
				withdraw(pod)
			})
		}
		withdraw(together...)
		for _, pod := range together {
			r.launch(ctx, pod, deadline, func() {})
		}
		for _, pod := range pods {
			select {
			case <-r.launched[pod.UID()]:
			case <-wave.Done():
				return
			}
		}
		if n == maxSweeps {
			return
		}
		pods = r.due(ctx, i)
	}
}

// launch stops pod after first has returned, unless the shutdown is off by then.
func (r *Run) launch(ctx context.Context, pod inventory.Pod, deadline time.Duration, first func()) {
	done := make(chan struct{})
	r.launched[pod.UID()], r.listedAt = done, time.Time{}
	r.stops.Go(func() {
		defer close(done)
		first()
		if ctx.Err() == nil && r.calledOff.Err() == nil && r.stopContainers(ctx, pod, ordering.LimitWithin(deadline-r.now())) {
			r.cleanUp(ctx, pod)
		}
	})
}

// awaitStragglers gives pods that outlasted their waves the rest of the budget,
// and then stops what had to be kept for them.
func (r *Run) awaitStragglers(ctx context.Context) {
	r.stops.Wait()
	last := len(r.policy.Waves) - 1
	r.sweep(ctx, last, r.due(ctx, last), r.policy.StopBudget())
	r.stops.Wait()
}

// due lists the runtime's pods again, and returns those to stop in wave i.
func (r *Run) due(ctx context.Context, i int) []inventory.Pod {
	if ctx.Err() != nil || r.calledOff.Err() != nil {
		return nil
	}
	r.relist(ctx)
	due := slices.DeleteFunc(slices.Clone(r.pods), func(pod inventory.Pod) bool {
		return r.policy.WaveOf(pod.Spec) > i || r.dealtWith(pod)
	})
	for _, pod := range due {
		r.enter(pod, i)
	}
	if !slices.ContainsFunc(due, isInfrastructure) {
		return due
	}
	mount := r.remainingMount()
	return slices.DeleteFunc(due, func(pod inventory.Pod) bool {
		keep := mount != "" && isInfrastructure(pod) && r.ledger.state(pod.UID()).Before(report.Stopping)
		if keep {
			r.step(pod.UID(), report.Stop, skipped("kept running for the network mount %s", mount), "")
		}
		return keep
	})
}

// relist spares a busy runtime a list for each wave that has no pods.
func (r *Run) relist(ctx context.Context) {
	if time.Since(r.listedAt) < 10*time.Millisecond {
		return
	}
	if pods, err := r.list(ctx); err == nil {
		r.pods = pods
	} else {
		r.node.Log.Warn("going by the last list of pods", zap.Error(err))
	}
	r.listedAt = time.Now()
}

// dealtWith is false for a stopped pod that has come back.
func (r *Run) dealtWith(pod inventory.Pod) bool {
	done, launched := r.launched[pod.UID()]
	if !launched {
		return false
	}
	select {
	case <-done:
		return !proven(r.ledger.pod(pod.UID()).Pod) || len(pod.Running) == 0
	default:
		return true
	}
}

// enter adds to the report whatever of pod started after the plan was made.
func (r *Run) enter(pod inventory.Pod, wave int) {
	p := timeline.New(pod.Spec, pod.Graph())
	p.Wave, p.State, p.Unordered = wave, report.Pending, pod.Source == inventory.FromRuntime
	r.write(entry{Admit: []report.Pod{p}})
}

// remainingMount returns a network mount that still needs the node's storage
// and network pods. Their own mounts do not count, or they would never stop.
func (r *Run) remainingMount() string {
	providers := map[string]bool{}
	for _, pod := range r.pods {
		providers[pod.UID()] = isInfrastructure(pod)
	}
	var users []string
	for _, p := range r.ledger.report().Pods {
		if !providers[p.UID] {
			users = append(users, p.UID)
		}
	}
	mount, err := r.node.Volumes.Remaining(users)
	if err != nil {
		r.node.Log.Warn("cannot tell whether a network mount remains", zap.Error(err))
	}
	return mount
}

func isControlPlane(pod inventory.Pod) bool {
	class := graph.ClassOf(pod.Spec)
	return class == graph.APIServer || class == graph.Etcd
}

func isInfrastructure(pod inventory.Pod) bool {
	return (podspec.ProvidesStorage(pod.Spec) || podspec.ProvidesNetwork(pod.Spec)) && !isControlPlane(pod)
}
