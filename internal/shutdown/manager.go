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
	entries, err := journalIn(n.RunDir).Load()
	if errors.Is(err, fs.ErrNotExist) {
		return m
	}
	l := newLedger(n.journalWriter(), n.Log)
	if err != nil || !l.replay(entries) {
		n.Log.Error("cannot read the journal; undoing its shutdown", zap.Error(err))
		return m
	}
	begin := entries[0].Begin
	if !begin.Marked {
		n.markSignals(entries)
	}
	m.adopt(newRun(n, begin.Request, time.Now().Add(begin.Uptime-n.uptime()), l))
	// A pod's agent is back only if the kubelet is, which has undone the work.
	if !enforce || n.InPod || slices.ContainsFunc(entries, func(e entry) bool { return e.CalledOff }) {
		m.current.callOff()
	}
	n.Log.Info("resuming a shutdown", zap.String("cause", string(begin.Cause)))
	return m
}

func (m *Manager) adopt(r *Run) {
	m.current, m.over, m.goingDown = r, make(chan struct{}), r.goingDown()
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
	r.write(entry{Begin: &beginning{request, n.System.BootID(), r.start.UTC(), n.uptime(), true}})
	n.Log.Info("shutting the node down", zap.String("cause", string(request.Cause)), zap.Duration("budget", request.Budget))
	m.adopt(r)
	clock.Nudge(m.wake)
	clock.Nudge(m.changed)
}

// Changed receives after a shutdown has begun, or been undone.
func (m *Manager) Changed() <-chan struct{} { return m.changed }

// HandToSystem leaves a finished shutdown to the system, which is going down.
func (m *Manager) HandToSystem(ctx context.Context) {
	if err := m.node.Fence.StopKubelet(ctx); err != nil {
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
