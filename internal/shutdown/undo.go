package shutdown

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
)

// settleTimeout is the longest that settleJobs keeps the kubelet from coming back, and
// settleInterval lies between its tries.
const settleTimeout, settleInterval = 10 * time.Second, 200 * time.Millisecond

// undo brings the kubelet back, restores the Node, and ends s if there is one.
// While the system is stopping it only ends s, which makes way for the shutdown
// that the ordered unit will ask for. The next boot does the rest.
func (m *Manager) undo(ctx context.Context, s *shutdown) (err error) {
	if !m.host.stopping(ctx) {
		if m.settings.Enforce || s != nil {
			settleJobs(ctx, m.host, m.settings.Log)
		}
		if err := m.host.Fence.Lift(ctx); err != nil {
			return err
		}
		if err = m.host.Cluster.Restore(ctx); err == nil {
			err = m.settings.undoFile().Remove()
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current != s { // a new one began meanwhile, and the journal is its own
		return err
	}
	if s != nil {
		s.Detach()
		m.current = nil
		defer close(s.undone)
		clock.Nudge(m.changed)
		m.settings.Log.Info("no longer shutting down")
	}
	return errors.Join(err, journal.FileIn(m.settings.RunDir).Remove())
}

// settleJobs comes before the kubelet is back. It settles the Jobs that a shutdown could
// not, and drops the marks of containers that have ended.
func settleJobs(ctx context.Context, host Host, log *zap.Logger) {
	marked := host.Containers.Marks.IDs()
	if len(marked) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	pods, err := host.Pods(ctx)
	for err != nil && clock.Sleep(ctx, settleInterval) {
		pods, err = host.Pods(ctx)
	}
	if err != nil {
		log.Warn("cannot look for interrupted Jobs", zap.Error(err))
		return
	}
	jobs := slices.DeleteFunc(slices.Clone(pods), func(pod inventory.Pod) bool {
		return !podspec.RunsToCompletion(pod.Spec) || podspec.IsFinished(pod.Spec)
	})
	var entries api.Document
	for _, job := range jobs {
		entries.Pods = append(entries.Pods, timeline.New(job.Spec, job.Graph()))
	}
	j := podstop.Each(entries, jobs, log, func(j *journal.Journal, pod inventory.Pod) {
		stopper := &podstop.Stopper{Containers: host.Containers, Journal: j, Jobs: host.Cluster}
		// This is the last chance, so an API server that refuses and a runtime that lags get more than one.
		for again := true; again; again = stopper.Interrupted(pod) && j.Pod(pod.UID()).Result(api.Release) == api.Failed && clock.Sleep(ctx, settleInterval) {
			stopper.SettleJob(ctx, pod)
		}
	})
	<-j.Done()

	keep := inventory.RunningIDs(pods)
	for _, job := range jobs {
		for _, id := range job.Latest {
			keep[id] = keep[id] || j.Pod(job.UID()).Result(api.Release) == api.Failed
		}
	}
	for _, id := range marked {
		if !keep[id] {
			err = errors.Join(err, host.Containers.Marks.Drop(id))
		}
	}
	if err != nil {
		log.Warn("cannot drop the marks of containers that have ended", zap.Error(err))
	}
}
