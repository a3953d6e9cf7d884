package shutdown

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

// tidyTimeout is the longest that tidy keeps the kubelet from coming back.
const tidyTimeout = 10 * time.Second

// reap kills each container that a shutdown signalled and left, once its grace period
// is over. It may be half shut down, and nobody would ever signal it again.
func (m *Manager) reap(ctx context.Context) {
	if !m.enforce {
		return
	}
	n := m.node
	for _, id := range n.signalMarks().Names() {
		mark, _ := n.signalMarks().Get(id)
		if mark.KillAt == 0 {
			continue
		}
		m.reapers.Go(func() {
			if status, err := n.Runtime.Status(ctx, id); err == nil && !status.Running {
				return
			}
			if _, err := n.finish(ctx, id, mark, max(ordering.MinStopTimeout, mark.KillAt-n.uptime())); err != nil && ctx.Err() == nil {
				n.Log.Warn("cannot kill a container that outlived its grace period", zap.String("id", id), zap.Error(err))
			}
		})
	}
}

// tidy comes before the kubelet is back. It guards the Jobs that a shutdown could not,
// and drops the marks of containers that have ended.
func (n *Node) tidy(ctx context.Context) {
	ids := slices.Concat(n.signalMarks().Names(), n.hookMarks().Names())
	if len(ids) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	pods, err := awaitPods(ctx, n.Pods)
	if err != nil {
		n.Log.Warn("cannot look for interrupted Jobs", zap.Error(err))
		return
	}
	jobs := slices.DeleteFunc(slices.Clone(pods), func(pod inventory.Pod) bool { return !podspec.IsJob(pod.Spec) || podspec.IsFinished(pod.Spec) })
	guards := n.each(PlanStop(jobs), jobs, func(r *Run, pod inventory.Pod) { r.guardJob(ctx, pod) })
	<-guards.Done()

	keep := inventory.RunningIDs(pods)
	for _, job := range jobs {
		for _, id := range job.Latest {
			keep[id] = keep[id] || guards.ledger.pod(job.UID()).result(report.Release) == report.Failed
		}
	}
	for _, id := range ids {
		if !keep[id] {
			err = errors.Join(err, n.signalMarks().Drop(id), n.hookMarks().Drop(id))
		}
	}
	if err != nil {
		n.Log.Warn("cannot drop the marks of containers that have ended", zap.Error(err))
	}
}
