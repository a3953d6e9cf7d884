package trigger

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

// node is logind, systemd and the shutdown manager in one. Its methods hold mu, as
// does a test between two steps.
type node struct {
	mu                  sync.Mutex
	signals             chan bool
	preparing, stopping bool
	rebooting, stopped  bool
	power               Power
	limit               time.Duration
	limitIsFixed        bool
	otherHolders        []string
	locks               []*os.File
	takeOver            func(context.Context) error

	requests             []shutdown.Trigger
	done                 chan struct{}
	running              bool
	cancelled, leftCount int
	problem              error
}

func newNode() *node {
	return &node{signals: make(chan bool, 1), limit: 5 * time.Second, done: make(chan struct{})}
}

func (n *node) lock() func() {
	n.mu.Lock()
	return n.mu.Unlock
}

func (n *node) Next(ctx context.Context) (bool, error) {
	select {
	case preparing := <-n.signals:
		return preparing, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (n *node) Holders(context.Context) ([]string, error) {
	defer n.lock()()
	if n.locked() {
		return append(slices.Clone(n.otherHolders), ownHolder), nil
	}
	return n.otherHolders, nil
}

func (n *node) Lock(context.Context, string, string) (*os.File, error) {
	defer n.lock()()
	f, err := os.Open(os.DevNull)
	n.locks = append(n.locks, f)
	return f, err
}

func (n *node) Start(_ context.Context, request shutdown.Trigger) (<-chan struct{}, error) {
	defer n.lock()()
	n.requests, n.running = append(n.requests, request), true
	return n.done, nil
}

func (n *node) Close() error                            { return nil }
func (n *node) Preparing(context.Context) (bool, error) { defer n.lock()(); return n.preparing, nil }

func (n *node) Stopping(context.Context) (bool, error) { defer n.lock()(); return n.stopping, nil }

func (n *node) Limit(context.Context) (time.Duration, error) { defer n.lock()(); return n.limit, nil }
func (n *node) InProgress() bool                             { defer n.lock()(); return n.running }
func (n *node) Stopped() bool                                { defer n.lock()(); return n.stopped }
func (n *node) Rebooting(context.Context) bool               { defer n.lock()(); return n.rebooting }
func (n *node) GoingDown() bool                              { return n.InProgress() }
func (n *node) Cancel()                                      { defer n.lock()(); n.cancelled++; n.running = false }
func (n *node) LeaveToSystem(context.Context)                { defer n.lock()(); n.leftCount++ }

func (n *node) locked() bool {
	return slices.ContainsFunc(n.locks, func(f *os.File) bool {
		_, err := f.Stat()
		return !errors.Is(err, os.ErrClosed)
	})
}

// step lets the trigger run until it has checked everything once more.
func (n *node) step() {
	n.mu.Unlock()
	time.Sleep(reconcileInterval + time.Second)
	synctest.Wait()
	n.mu.Lock()
}

func (n *node) announce(preparing bool) {
	n.preparing = preparing
	n.signals <- preparing
	n.step()
}

// withLogind runs the trigger on a node that prepare has set up.
func withLogind(t *testing.T, prepare func(*node), test func(*testing.T, *node, *Logind)) {
	t.Setenv("NOTIFY_SOCKET", "")
	synctest.Test(t, func(t *testing.T) {
		n := newNode()
		prepare(n)
		l := &Logind{
			Dial: func(context.Context) (Bus, error) { return n, nil },
			Lock: &Lock{}, Shutdowns: n, System: n, Budget: time.Minute, Log: zap.NewNop(), TakeOver: n.takeOver, Power: n.power,
			Checked: func(problem error) { defer n.lock()(); n.problem = problem },
			RaiseLimit: func(_ context.Context, limit, _ time.Duration) error {
				defer n.lock()()
				if !n.limitIsFixed {
					n.limit = limit
				}
				return nil
			},
		}
		defer n.lock()()
		go l.Run(t.Context())
		n.step()
		test(t, n, l)
	})
}

func TestTheLockIsHeldUntilThePodsHaveStopped(t *testing.T) {
	withLogind(t, func(*node) {}, func(t *testing.T, n *node, l *Logind) {
		require.NoError(t, n.problem)
		assert.Equal(t, 70*time.Second, l.Limit())
		assert.Len(t, n.locks, 1)
		assert.False(t, l.Lock.stored, "an idle agent's lock dies with it")

		n.announce(true)
		assert.Equal(t, []shutdown.Trigger{{Cause: api.Logind, Budget: time.Minute, Hold: Hold, GoingDown: true}}, n.requests)
		assert.True(t, n.locked())
		assert.True(t, l.Lock.stored)

		close(n.done)
		n.step()
		assert.Equal(t, 1, n.leftCount)
		assert.False(t, n.locked() || l.Held() || l.Lock.stored)
	})
}

func TestAShutdownThatWasAnnouncedBeforeTheStartIsCarriedOutWithinTheLimit(t *testing.T) {
	withLogind(t, func(n *node) { n.preparing, n.limit = true, 30*time.Second }, func(t *testing.T, n *node, _ *Logind) {
		require.Len(t, n.requests, 1)
		assert.Equal(t, 29*time.Second, n.requests[0].Budget)
	})
}

func TestARebootWaitsForAsLongAsLogindAllowsBeyondTheBudget(t *testing.T) {
	n := newNode()
	l := Logind{Shutdowns: n, Budget: 2 * time.Minute, RebootTimeout: 5 * time.Minute}
	for limit, wait := range map[time.Duration]time.Duration{time.Hour: 5 * time.Minute, 181 * time.Second: time.Minute, 121 * time.Second: 0} {
		n.limit, n.rebooting, n.running, n.requests = limit, true, false, nil
		_, err := l.start(t.Context(), n)
		require.NoError(t, err)
		assert.Equal(t, []time.Duration{wait, l.Budget + wait}, []time.Duration{n.requests[0].Wait, n.requests[0].Budget})
	}
}

func TestTooShortALimitLeavesTheWorkToTheOrderedUnit(t *testing.T) {
	withLogind(t, func(n *node) { n.limitIsFixed = true }, func(t *testing.T, n *node, _ *Logind) {
		assert.ErrorContains(t, n.problem, "only 5s")
		n.announce(true)
		assert.Empty(t, n.requests)
		assert.False(t, n.locked())
	})
}

func TestAKubeletThatHeldALockIsLeftToItsShutdown(t *testing.T) {
	withLogind(t, func(n *node) { n.otherHolders, n.limit = []string{kubeletHolder}, 30*time.Second }, func(t *testing.T, n *node, _ *Logind) {
		assert.ErrorIs(t, n.problem, ErrKubeletEnforces)
		assert.False(t, n.locked())
		assert.Equal(t, 30*time.Second, n.limit)
		n.otherHolders = nil // it is done at once
		n.announce(true)
		assert.Empty(t, n.requests)
	})
}

// withKubelet gives the kubelet a lock, which it gives up if it yields to a takeover.
func withKubelet(n *node, yields bool) {
	n.otherHolders = []string{kubeletHolder}
	n.takeOver = func(context.Context) error {
		defer n.lock()()
		if !yields || !n.locked() {
			return errors.New("no takeover")
		}
		n.otherHolders = nil
		return nil
	}
}

func TestATakeoverComesOnceTheLockIsHeld(t *testing.T) {
	withLogind(t, func(n *node) { withKubelet(n, true) }, func(t *testing.T, n *node, _ *Logind) {
		require.NoError(t, n.problem)
		n.announce(true)
		assert.Len(t, n.requests, 1)
	})
}

func TestTheKubeletKeepsItsShutdownUnlessATakeoverWorks(t *testing.T) {
	for problem, prepare := range map[string]func(*node){
		"no takeover": func(n *node) { withKubelet(n, false) },
		"only 5s":     func(n *node) { withKubelet(n, true); n.limitIsFixed = true },
	} {
		withLogind(t, prepare, func(t *testing.T, n *node, _ *Logind) {
			assert.ErrorContains(t, n.problem, problem)
			assert.Equal(t, []string{kubeletHolder}, n.otherHolders)
			n.announce(true)
			assert.Empty(t, n.requests)
			assert.False(t, n.locked())
		})
	}
}

func TestACancelledShutdownIsUndoneUnlessTheSystemIsStopping(t *testing.T) {
	withLogind(t, func(*node) {}, func(t *testing.T, n *node, l *Logind) {
		n.announce(true)
		n.announce(false)
		assert.Equal(t, 1, n.cancelled)
		assert.True(t, n.locked())
		assert.False(t, l.Lock.stored)

		n.announce(true)
		n.stopping = true
		n.announce(false)
		assert.Equal(t, 1, n.cancelled)
	})
}

func TestAShutdownThatLogindForgotIsUndone(t *testing.T) {
	withLogind(t, func(n *node) { close(n.done) }, func(t *testing.T, n *node, _ *Logind) {
		n.announce(true)
		n.preparing = false
		n.step()
		assert.Equal(t, 1, n.cancelled)
		assert.True(t, n.locked())
	})
}

func TestSystemStopActsOnlyWhileTheSystemIsStopping(t *testing.T) {
	n := newNode()
	close(n.done)
	require.Error(t, SystemStop(t.Context(), n, n, time.Minute, Power{}))
	require.Empty(t, n.requests)

	n.stopping = true
	require.NoError(t, SystemStop(t.Context(), n, n, time.Minute, Power{}))
	assert.Equal(t, []shutdown.Trigger{{Cause: api.SystemStop, Budget: time.Minute, Hold: Hold, GoingDown: true}}, n.requests)
	assert.Equal(t, 1, n.leftCount)
}
