package shutdown

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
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

// Manager has a node's one shutdown at a time, from its start until it is undone.
type Manager struct {
	node *Node
	// enforce is false in observe mode, which only undoes what an earlier
	// process left behind.
	enforce       bool
	wake, changed chan struct{}
	reapers       sync.WaitGroup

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
	m := &Manager{node: n, enforce: enforce, wake: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	journal := journalIn(n.RunDir)
	entries, err := journal.Load()
	if errors.Is(err, fs.ErrNotExist) {
		return m
	}
	if err != nil || len(entries) == 0 || entries[0].Begin == nil {
		n.Log.Error("cannot read the journal; undoing its shutdown", zap.Error(err))
		return m
	}
	l := newLedger(n.journalWriter(), n.Log)
	for _, e := range entries {
		l.apply(e)
	}
	begin := entries[0].Begin
	m.adopt(newRun(n, begin.Request, time.Now().Add(begin.Uptime-n.uptime()), l))
	// A pod's agent is back only if the kubelet is, which has undone the work.
	if !enforce || n.InPod || slices.ContainsFunc(entries, func(e entry) bool { return e.CalledOff }) {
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
	r := newRun(n, request, time.Now(), newLedger(n.journalWriter(), n.Log))
	r.write(entry{Begin: &beginning{request, n.System.BootID(), r.start.UTC(), n.uptime()}})
	n.Log.Info("shutting the node down", zap.String("cause", string(request.Cause)), zap.Duration("budget", request.Budget))
	m.adopt(r)
	nudge(m.wake)
	nudge(m.changed)
}

// Changed receives after a shutdown has begun, or been undone.
func (m *Manager) Changed() <-chan struct{} { return m.changed }

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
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
	m.current.ledger.write(entry{CalledOff: true})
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
	defer m.reapers.Wait()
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
	} else if m.node.Fence.Breached(ctx) { // since an earlier process finished; its pods are back
		r.callOff()
	}
	if ctx.Err() != nil {
		return
	}
	m.reap(ctx, r)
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

// reap kills each container that r signalled and left, once its grace period is
// over. It may be half shut down, and containerd would never signal it again.
func (m *Manager) reap(ctx context.Context, r *Run) {
	for id, due := range r.ledger.killsDue() {
		m.reapers.Go(func() {
			if !clock.Sleep(ctx, time.Until(r.at(due))) {
				return
			}
			if _, err := m.node.Runtime.StopContainer(ctx, id, 0); err != nil {
				m.node.Log.Warn("cannot kill a container that outlived its grace period", zap.String("id", id), zap.Error(err))
			}
		})
	}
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
		nudge(m.changed)
		n.Log.Info("no longer shutting down")
	}
	return err
}
