package shutdown

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/report"
)

const (
	retryInterval = 2 * time.Second
	leaseInterval = 5 * time.Second
)

// Manager has a node's one shutdown at a time, from its start until it is undone.
type Manager struct {
	node *Node
	// enforce is false in observe mode, which only undoes what an earlier
	// process left behind.
	enforce bool
	wake    chan struct{}

	mu        sync.Mutex
	current   *Run
	heldUntil time.Time
	goingDown bool
	over      chan struct{} // closes when current is undone
}

// InProgress reports whether a shutdown has begun in this boot and was not undone.
func InProgress(runDir string) bool {
	_, err := os.Stat(string(journalIn(runDir)))
	return err == nil
}

// NewManager picks up the shutdown in the journal, if there is one.
func NewManager(n *Node, enforce bool) *Manager {
	m := &Manager{node: n, enforce: enforce, wake: make(chan struct{}, 1)}
	journal := journalIn(n.RunDir)
	entries, err := journal.Load()
	if errors.Is(err, fs.ErrNotExist) {
		return m
	}
	if err != nil || len(entries) == 0 || entries[0].Begin == nil {
		n.Log.Error("cannot read the journal; undoing its shutdown", zap.Error(err))
		return m
	}
	l := newLedger(journal, n.Log)
	for _, e := range entries {
		l.apply(e)
	}
	begin := entries[0].Begin
	m.adopt(newRun(n, begin.Request, time.Now().Add(begin.Uptime-n.System.Uptime()), l))
	if !enforce {
		m.current.callOff()
	}
	n.Log.Info("resuming a shutdown", zap.String("cause", string(begin.Cause)))
	return m
}

func (m *Manager) adopt(r *Run) {
	m.current, m.over, m.goingDown = r, make(chan struct{}), r.request.Cause != report.Command
}

// Current returns the shutdown that is under way or being held, or nil.
func (m *Manager) Current() *Run {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

// Start begins a shutdown, or joins the one there is.
func (m *Manager) Start(ctx context.Context, request Request) (*Run, error) {
	for {
		m.mu.Lock()
		if m.current == nil {
			m.begin(request)
		}
		r, over, joins := m.current, m.over, m.current.calledOff.Err() == nil
		if joins && request.Cause != report.Command {
			m.goingDown, m.heldUntil = true, time.Now().Add(request.Hold)
		}
		m.mu.Unlock()
		if joins {
			return r, nil
		}
		select {
		case <-over:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (m *Manager) begin(request Request) {
	n, journal := m.node, journalIn(m.node.RunDir)
	if err := journal.Remove(); err != nil {
		n.Log.Error("cannot remove an old journal", zap.Error(err))
	}
	r := newRun(n, request, time.Now(), newLedger(journal, n.Log))
	r.write(entry{Begin: &beginning{request, n.System.BootID(), r.start.UTC(), n.System.Uptime()}})
	n.Log.Info("shutting the node down", zap.String("cause", string(request.Cause)), zap.Duration("budget", request.Budget))
	m.adopt(r)
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// HandOver leaves a finished shutdown to the system, which is going down.
func (m *Manager) HandOver(ctx context.Context) {
	if err := m.node.Fence.Retire(ctx); err != nil {
		m.node.Log.Warn("cannot end the paused kubelet", zap.Error(err))
	}
}

// GoingDown reports whether the current shutdown is the system's, and not just
// that of its pods.
func (m *Manager) GoingDown() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current != nil && m.goingDown
}

// Cancel calls the current shutdown off. The channel closes when it has been
// undone, and is nil if there is none.
func (m *Manager) Cancel() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		return nil
	}
	m.current.callOff()
	return m.over
}

// Overdue reports whether a shutdown is stuck well past its budget.
func (m *Manager) Overdue() bool {
	r := m.Current()
	return r != nil && !r.Finished() && r.now() > r.request.Budget+fenceMargin
}

// Run carries shutdowns out and undoes them, until ctx ends. That stops nothing
// and undoes nothing: the next process goes on from the journal.
func (m *Manager) Run(ctx context.Context) {
	n := m.node
	_, err := n.undoFile().Load()
	undo := m.enforce || !errors.Is(err, fs.ErrNotExist)
	var problem string
	for ctx.Err() == nil {
		r := m.Current()
		if r != nil {
			m.carry(ctx, r)
			undo = true
		}
		var retry <-chan time.Time
		if undo && ctx.Err() == nil {
			err := m.undo(ctx, r)
			if undo = err != nil; undo {
				retry = time.After(retryInterval)
				if problem != err.Error() {
					problem = err.Error()
					n.Log.Warn("cannot undo a shutdown yet", zap.Error(err))
				}
			}
		}
		select {
		case <-m.wake:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// carry executes r and holds the fence, until it is time to undo.
func (m *Manager) carry(ctx context.Context, r *Run) {
	keeping, stopKeeping := context.WithCancel(ctx)
	var keepers sync.WaitGroup
	defer keepers.Wait()
	defer stopKeeping()
	keep := func() {
		keepers.Go(func() { m.node.Fence.Keep(keeping) })
		keepers.Go(func() {
			for renew := true; renew; renew = sleep(keeping, leaseInterval) {
				_ = m.node.Cluster.RenewLease(keeping) // all there is to do about a failure is to try again
			}
		})
	}

	if r.Finished() { // back from an undo that failed
		return
	}
	doc := r.ledger.report()
	switch outcome := doc.Shutdown.Outcome; {
	case outcome == report.Unfinished:
		r.execute(ctx, keep)
	case outcome == report.Complete || outcome == report.Partial:
		if until := r.at(r.request.Budget + r.request.Hold + fenceMargin); r.calledOff.Err() == nil && time.Now().Before(r.heldUntil()) {
			if _, err := m.node.Fence.Pause(ctx, until); err != nil {
				m.node.Log.Warn("cannot fence the kubelet again", zap.Error(err))
			}
			keep()
		}
	}
	if ctx.Err() != nil {
		return
	}
	if outcome := r.ledger.report().Shutdown.Outcome; outcome == report.Aborted || outcome == report.Cancelled {
		r.callOff()
	}
	close(r.done)
	m.hold(ctx, r)
}

// heldUntil counts the hold from the end of the last phase.
func (r *Run) heldUntil() time.Time {
	took := time.Duration(float64(r.ledger.report().Seconds) * float64(time.Second))
	return r.at(min(took, r.request.Budget) + r.request.Hold)
}

// hold returns when r is called off or its hold is over, but never while the
// system is stopping: a kubelet that came back then would start pods again.
func (m *Manager) hold(ctx context.Context, r *Run) {
	for until := r.heldUntil(); ; {
		select {
		case <-time.After(time.Until(until)):
		case <-r.calledOff.Done():
		case <-ctx.Done():
			return
		}
		stopping, _ := m.node.System.Stopping(ctx) // without an answer, the node is taken to stay up
		m.mu.Lock()
		if !stopping && !time.Now().Before(m.heldUntil) {
			r.callOff() // under the lock, so that no Start joins it from here on
		}
		m.mu.Unlock()
		if (!stopping && r.calledOff.Err() != nil) || !sleep(ctx, retryInterval) {
			return
		}
	}
}

// undo brings the kubelet back, ends r if there is one, and restores the Node.
func (m *Manager) undo(ctx context.Context, r *Run) error {
	n := m.node
	if err := n.Fence.Lift(ctx); err != nil {
		return err
	}
	err := n.Cluster.Restore(ctx)
	if err == nil {
		err = n.undoFile().Remove()
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current != r { // a new one began meanwhile, and the journal is its own
		return err
	}
	if r != nil {
		m.current, m.heldUntil = nil, time.Time{}
		close(m.over)
		n.Log.Info("undid the shutdown")
	}
	return errors.Join(err, journalIn(n.RunDir).Remove())
}
