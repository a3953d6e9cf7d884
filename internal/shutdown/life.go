package shutdown

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/problem"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/ordering"
)

const retryInterval = 2 * time.Second

// Run carries shutdowns out and undoes them, until ctx ends. That stops nothing
// and undoes nothing: the next process goes on from the journal.
func (m *Manager) Run(ctx context.Context) {
	var stragglers sync.WaitGroup
	defer stragglers.Wait()
	killOverdue := func() {
		if m.settings.Enforce {
			stragglers.Go(func() { m.host.Containers.KillOverdue(ctx, func(id string, code int32) { m.noteEnd(ctx, id, code) }) })
		}
	}
	if s := m.shutdown(); s == nil || s.isCancelled() || !s.Status().Prepared { // or else s is about to see their stops through
		killOverdue()
	}
	// An enforcer looks for a cordon of its own even if the disk has no note of one.
	undo := m.settings.Enforce || m.settings.owesUndo()
	problems := problem.Log{Logger: m.settings.Log, Failed: "cannot undo a shutdown yet", Recovered: "undid the shutdown"}
	for ctx.Err() == nil {
		s := m.shutdown()
		if s != nil && !s.Finished() {
			fence := &keptFence{fence: m.host.Fence, lease: m.host.Cluster}
			if m.execute(ctx, s, fence); ctx.Err() == nil {
				killOverdue()
				m.hold(ctx, s, fence)
			}
			fence.letGo()
		}
		var retry <-chan time.Time
		if (undo || s != nil) && ctx.Err() == nil {
			err := m.undo(ctx, s)
			if undo = err != nil; undo {
				retry = time.After(retryInterval)
			}
			if !undo || m.settings.owesUndo() {
				problems.Note(err)
			}
		}
		select {
		case <-m.wake:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// execute goes through the phases, unless an earlier process has. If a further trigger
// brings the deadline forward, it starts over from the journal with the time that is left.
func (m *Manager) execute(ctx context.Context, s *shutdown, fence *keptFence) {
	if s.Status().Outcome != api.Unfinished && m.host.Fence.KubeletRuns(ctx) {
		s.cancel() // its pods are back
	}
	pods := &podList{list: m.host.Pods, mounts: m.host.Volumes, journal: s.Journal, log: m.settings.Log}
	if status := s.Status(); status.Outcome == api.Unfinished && !status.Prepared {
		(&preparation{shutdown: s, host: m.host, settings: m.settings, pods: pods}).run(ctx)
		if clock.Nudge(m.changed); !s.Status().Prepared && ctx.Err() == nil {
			s.Write(journal.Concluded{Outcome: api.Cancelled}) // nothing was done, so there is nothing to report
		}
	}
	for s.Status().Outcome == api.Unfinished && ctx.Err() == nil {
		attempt, stop := context.WithCancelCause(ctx)
		e, done := newExecution(m.host, m.settings, s, fence, pods), make(chan struct{})
		go func() {
			defer close(done)
			e.run(attempt)
		}()
		for !clock.Closed(done) {
			select {
			case <-done:
			case <-s.joined:
				if now := s.Status(); now.Budget < e.policy.Budget || now.LikelyEnd != e.policy.LikelyEnd {
					stop(podstop.ErrStartOver)
				}
			}
		}
		stop(nil)
	}
	if outcome := s.Status().Outcome; outcome == api.Aborted || outcome == api.Cancelled {
		s.cancel()
	}
}

// hold keeps the fence up, and returns when s is cancelled. It cancels s itself once the
// hold is over, unless the system is stopping.
func (m *Manager) hold(ctx context.Context, s *shutdown, fence *keptFence) {
	heldFor := func() time.Duration { status := s.Status(); return status.HoldFrom + status.Hold - s.Now() }
	extend := func() {
		if !s.isCancelled() && heldFor() > 0 {
			if err := fence.extend(ctx, s.fencedUntil()); err != nil {
				m.settings.Log.Warn("cannot extend the fence", zap.Error(err))
			}
		}
	}
	extend()
	s.Finish()
	for wait := heldFor(); ; wait = max(heldFor(), retryInterval) {
		select {
		case <-time.After(wait):
		case <-s.joined:
			extend()
		case <-s.cancelled:
			return
		case <-ctx.Done():
			return
		}
		stopping := m.host.stopping(ctx)
		m.mu.Lock()
		if !stopping && heldFor() <= 0 {
			s.cancel() // under the lock, so that no Start joins it from here on
		}
		m.mu.Unlock()
	}
}

// noteEnd puts into the last report what became of a container that outlived the budget.
func (m *Manager) noteEnd(ctx context.Context, id string, exitCode int32) {
	m.mu.Lock()
	s := m.last
	m.mu.Unlock()
	if s == nil || s.Container(id).Pod == "" || !s.Finished() {
		return
	}
	c := s.Container(id)
	s.Write(journal.ContainerStep{Pod: c.Pod, ContainerID: id, Event: ordering.Event{Container: c.Name, Kind: ordering.Ended, ExitCode: exitCode}})
	m.settings.saveReport(ctx, s.Journal)
	logLateKill(m.settings.Log, s.Report(), c)
}
