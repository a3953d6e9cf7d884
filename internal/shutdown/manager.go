package shutdown

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// Trigger is what sets a shutdown off. Whoever holds it learns of the end from the
// journal that [Manager.Start] returns.
type Trigger = journal.Trigger

// retryWindow is how soon after a shutdown that could not begin the next trigger is
// taken for the same one, reaching the ordered unit.
const retryWindow = 30 * time.Second

// Manager has a node's one shutdown at a time, from its trigger until it is undone.
type Manager struct {
	host     Host
	settings Settings
	// store writes a record of the journal. Tests step in here.
	store         func(journal.Record) error
	wake, changed chan struct{}

	mu sync.Mutex
	// current is nil once last has been undone.
	current, last *shutdown
}

// shutdown is what the manager keeps of one, besides its journal.
type shutdown struct {
	*journal.Journal
	cancelled, undone chan struct{}
	cancel            func()
	// joined receives after a further trigger.
	joined chan struct{}
}

func newShutdown(j *journal.Journal) *shutdown {
	s := &shutdown{Journal: j, cancelled: make(chan struct{}), undone: make(chan struct{}), joined: make(chan struct{}, 1)}
	s.cancel = sync.OnceFunc(func() { close(s.cancelled) })
	return s
}

// callOff also keeps a later process from resuming it. why is nil if somebody asked for it.
func (s *shutdown) callOff(why error) {
	event := journal.Cancelled{Cancelled: true}
	if why != nil {
		event.Why = why.Error()
	}
	s.Write(event)
	s.cancel()
}

// refuse calls the shutdown off, unless a trigger has joined it that cannot be refused.
func (s *shutdown) refuse(why error) (calledOff bool) {
	s.Write(journal.Cancelled{Cancelled: true, Why: why.Error(), IfOptional: true})
	if calledOff = s.Status().Cancelled; calledOff {
		s.cancel()
	}
	return calledOff
}

func (s *shutdown) isCancelled() bool { return clock.Closed(s.cancelled) }

// NewManager picks up the shutdown in the journal, if there is one.
func NewManager(host Host, settings Settings) *Manager {
	return newManager(host, settings, journal.FileIn(settings.RunDir).Append)
}

func newManager(host Host, settings Settings, store func(journal.Record) error) *Manager {
	m := &Manager{host: host, settings: settings, store: store, wake: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	records, err := journal.FileIn(settings.RunDir).Load()
	if errors.Is(err, fs.ErrNotExist) {
		return m
	}
	j, invalid := journal.Replay(records, host.Containers.Marks.Uptime(), store, settings.Log)
	if err = cmp.Or(err, invalid); err != nil {
		settings.Log.Error("cannot read the journal; undoing its shutdown", zap.Error(err))
		return m
	}
	host.Containers.Marks.Migrate(records)
	m.current = newShutdown(j)
	began := j.Status().Userspace
	rebooted := began != "" && host.Userspace != "" && began != host.Userspace
	unattended := j.Status().IsOptional() && !j.Status().Prepared // its command has ended with the last process
	if m.last = m.current; !settings.Enforce || !settings.Resume || j.Status().Cancelled || rebooted || unattended {
		m.current.cancel()
	}
	settings.Log.Info("resuming a shutdown", zap.String("cause", string(j.Status().Cause)))
	return m
}

func (m *Manager) shutdown() *shutdown {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

// Current returns the journal of the shutdown that is under way or being held, or nil.
func (m *Manager) Current() *journal.Journal {
	if s := m.shutdown(); s != nil {
		return s.Journal
	}
	return nil
}

// Stopping is Current, but nil while the shutdown only waits for the controller.
func (m *Manager) Stopping() *journal.Journal {
	if run := m.Current(); run != nil && run.Status().Prepared {
		return run
	}
	return nil
}

// Abandon calls run off, if it can be refused and only waits for the controller.
func (m *Manager) Abandon(run *journal.Journal, why error) {
	if s := m.shutdown(); s != nil && s.Journal == run && !s.Status().Prepared {
		s.refuse(why)
	}
}

// Joinable reports whether there is a shutdown that has not been cancelled.
func (m *Manager) Joinable() bool {
	s := m.shutdown()
	return s != nil && !s.isCancelled()
}

// Start begins a shutdown, or joins the one there is: see [journal.Joined]. It first waits
// until one that was cancelled has been undone.
func (m *Manager) Start(ctx context.Context, trigger Trigger) (*journal.Journal, error) {
	m.mu.Lock()
	for m.current != nil && m.current.isCancelled() {
		undone := m.current.undone
		m.mu.Unlock()
		select {
		case <-undone:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		m.mu.Lock()
	}
	defer m.mu.Unlock()
	if m.current == nil {
		return m.begin(trigger).Journal, nil
	}
	m.current.Write(journal.Joined{Trigger: trigger})
	clock.Nudge(m.current.joined)
	return m.current.Journal, nil
}

func (m *Manager) begin(trigger Trigger) *shutdown {
	if m.last != nil && trigger.GoingDown {
		if last := m.last.Status(); last.GoingDown && last.Outcome == api.Aborted && m.last.Now() < last.HoldFrom+retryWindow {
			trigger.Budget = max(time.Second, trigger.Budget-last.HoldFrom) // the two share one budget
		}
	}
	log := m.settings.Log
	if err := journal.FileIn(m.settings.RunDir).Remove(); err != nil {
		log.Error("cannot remove an old journal", zap.Error(err))
	}
	s := newShutdown(journal.New(m.store, log))
	s.Write(journal.Begun{Begin: journal.Beginning{
		Trigger: trigger, BootID: m.host.System.BootID(), Userspace: m.host.Userspace, StartedAt: s.At(0).UTC(), Uptime: m.host.Containers.Marks.Uptime(), Marked: true,
	}})
	log.Info("shutting the node down", zap.String("cause", string(trigger.Cause)), zap.Duration("budget", trigger.Budget))
	m.current, m.last = s, s
	clock.Nudge(m.wake)
	clock.Nudge(m.changed)
	return s
}

// Changed receives after a shutdown has begun, been prepared or been undone.
func (m *Manager) Changed() <-chan struct{} { return m.changed }

// Cancel calls the current shutdown off. The channel closes when it has been
// undone, and is nil if there is none.
func (m *Manager) Cancel() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		return nil
	}
	m.current.callOff(nil)
	return m.current.undone
}

// Overdue reports whether a shutdown is stuck well past its budget.
func (m *Manager) Overdue() bool {
	s := m.shutdown()
	return s != nil && !s.Finished() && s.Now() > s.Status().Budget+fenceMargin
}

// Handovers returns the node's runner of them.
func (m *Manager) Handovers() handover.Runner { return m.host.handovers(m.settings) }
