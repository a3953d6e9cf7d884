package shutdown

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/report"
)

const (
	retryInterval = 2 * time.Second
	leaseInterval = 5 * time.Second
)

// Run carries shutdowns out and undoes them, until ctx ends. That stops nothing
// and undoes nothing: the next process goes on from the journal.
func (m *Manager) Run(ctx context.Context) {
	defer m.reapers.Wait()
	m.reap(ctx)
	// An enforcer looks for a cordon of its own even if the disk has no note of one.
	undo := m.enforce || m.node.owesUndo()
	var problem string
	for ctx.Err() == nil {
		r := m.Current()
		if r != nil && !r.Finished() {
			m.carry(ctx, r)
		}
		var retry <-chan time.Time
		if (undo || r != nil) && ctx.Err() == nil {
			err := m.undo(ctx, r)
			if undo = err != nil; undo {
				retry = time.After(retryInterval)
			}
			if undo && problem != err.Error() && m.node.owesUndo() {
				problem = err.Error()
				m.node.Log.Warn("cannot undo a shutdown yet", zap.Error(err))
			}
		}
		select {
		case <-m.wake:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// carry executes r and keeps the fence up, until it is time to undo.
func (m *Manager) carry(ctx context.Context, r *Run) {
	keeping, stopKeeping := context.WithCancel(ctx)
	var keepers sync.WaitGroup
	defer keepers.Wait()
	defer stopKeeping()
	fenced := false
	keep := func() {
		fenced = true
		keepers.Go(func() { m.node.Fence.Keep(keeping) })
		keepers.Go(func() {
			for renew := true; renew; renew = clock.Sleep(keeping, leaseInterval) {
				_ = m.node.Cluster.RenewLease(keeping) // all there is to do about a failure is to try again
			}
		})
	}

	if r.outcome() == report.Unfinished {
		r.execute(ctx, keep)
	} else if m.node.Fence.KubeletRuns(ctx) { // since an earlier process finished; its pods are back
		r.callOff()
	}
	if ctx.Err() != nil {
		return
	}
	m.reap(ctx)
	if outcome := r.outcome(); outcome == report.Aborted || outcome == report.Cancelled {
		r.callOff()
	}
	if !fenced && r.calledOff.Err() == nil && time.Now().Before(r.heldUntil()) { // an earlier process did the work
		if _, err := m.node.Fence.Pause(ctx, r.fencedUntil()); err != nil {
			m.node.Log.Warn("cannot fence the kubelet again", zap.Error(err))
		}
		keep()
	}
	close(r.done)
	m.hold(ctx, r)
}

// hold returns when r is called off. It does that itself once the hold is over,
// unless the system is going down.
func (m *Manager) hold(ctx context.Context, r *Run) {
	for wait := time.Until(r.heldUntil()); ; wait = retryInterval {
		select {
		case <-time.After(wait):
		case <-r.calledOff.Done():
			return
		case <-ctx.Done():
			return
		}
		stopping := m.node.stopping(ctx)
		m.mu.Lock()
		if !stopping && !time.Now().Before(m.heldUntil) {
			r.callOff() // under the lock, so that no Start joins it from here on
		}
		m.mu.Unlock()
	}
}

// undo brings the kubelet back, restores the Node, and ends r if there is one.
// While the system is stopping it only ends r, which makes way for the shutdown
// that the ordered unit will ask for. The next boot does the rest.
func (m *Manager) undo(ctx context.Context, r *Run) (err error) {
	n := m.node
	if !n.stopping(ctx) {
		if m.enforce || r != nil {
			n.tidy(ctx)
		}
		if err := n.Fence.Lift(ctx); err != nil {
			return err
		}
		if err = n.Cluster.Restore(ctx); err == nil {
			err = n.undoFile().Remove()
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current != r { // a new one began meanwhile, and the journal is its own
		return err
	}
	err = errors.Join(err, journalIn(n.RunDir).Remove())
	if r != nil {
		m.current, m.heldUntil = nil, time.Time{}
		close(m.over)
		clock.Nudge(m.changed)
		n.Log.Info("no longer shutting down")
	}
	return err
}
