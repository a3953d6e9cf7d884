package trigger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

const (
	ownHolder     = "winddown"
	kubeletHolder = "kubelet"
	// reconcileInterval is how often the lock, the limit and the kubelet are checked.
	reconcileInterval = 5 * time.Second
	// cancelInterval is how often logind is asked whether a shutdown still stands.
	cancelInterval = 250 * time.Millisecond
	// reloadPause is how long logind gets to read a new limit.
	reloadPause = 200 * time.Millisecond
	// takeOverTimeout is how long a kubelet that is being restarted gets to drop its lock.
	takeOverTimeout = 10 * time.Second
)

// Bus is a connection to logind, as [systemd.Logind] is.
type Bus interface {
	Next(context.Context) (preparing bool, err error)
	Preparing(context.Context) (bool, error)
	Rebooting(context.Context) bool
	Limit(context.Context) (time.Duration, error)
	Holders(context.Context) ([]string, error)
	Lock(ctx context.Context, who, why string) (*os.File, error)
	Close() error
}

// Logind holds logind's delay lock, and stops the pods when logind announces a shutdown.
type Logind struct {
	Dial      func(context.Context) (Bus, error)
	Lock      *Lock
	Shutdowns Shutdowns
	System    System
	Budget    time.Duration
	// RebootTimeout is how long a reboot may wait before its budget begins.
	RebootTimeout time.Duration
	Power         Power
	DeadMan       *DeadMan
	// RaiseLimit has logind allow at least limit, where it now allows live.
	RaiseLimit func(ctx context.Context, limit, live time.Duration) error
	// TakeOver, if set, has the kubelet give up its lock. It is called only while
	// this trigger could carry a shutdown out.
	TakeOver func(context.Context) error
	// Checked is called after each check, with what is wrong or with nil.
	Checked func(problem error)
	Log     *zap.Logger

	held, observeOnly atomic.Bool
	limit             atomic.Int64
}

// Held reports whether the lock is.
func (l *Logind) Held() bool { return l.held.Load() }

// ObserveOnly reports whether the kubelet held a lock at the last check before a
// shutdown. The kubelet drops its lock when it is done, so a later look would not tell.
func (l *Logind) ObserveOnly() bool { return l.observeOnly.Load() }

// Limit returns logind's limit, as of the last check.
func (l *Logind) Limit() time.Duration { return time.Duration(l.limit.Load()) }

// KubeletEnforces goes by the kubelet's lock. A kubelet without one does nothing at
// shutdown, whatever its config says.
func (l *Logind) KubeletEnforces(ctx context.Context) bool {
	bus, err := l.Dial(ctx)
	if err != nil {
		return false
	}
	defer bus.Close()
	holders, _ := bus.Holders(ctx) // without logind, the kubelet has no lock
	return l.kubeletHolds(holders)
}

// KubeletIsStopping reports whether logind has announced a shutdown that is left to the kubelet.
func (l *Logind) KubeletIsStopping(ctx context.Context) bool {
	bus, err := l.Dial(ctx)
	if err != nil {
		return false
	}
	defer bus.Close()
	preparing, _ := bus.Preparing(ctx) // without logind, nothing is announced
	return preparing && !l.Shutdowns.InProgress() && (l.ObserveOnly() || l.KubeletEnforces(ctx))
}

func (l *Logind) kubeletHolds(holders []string) bool {
	return !l.Shutdowns.InProgress() && slices.Contains(holders, kubeletHolder)
}

// Run follows logind until ctx ends. It leaves the lock as it is.
func (l *Logind) Run(ctx context.Context) {
	for {
		err := l.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		l.Checked(err)
		clock.Sleep(ctx, time.Second)
	}
}

// follow returns when its connection is lost.
func (l *Logind) follow(ctx context.Context) error {
	bus, err := l.Dial(ctx)
	if err != nil {
		return err
	}
	defer bus.Close()
	// The signal comes only once, and may have come while nobody listened.
	preparing, err := bus.Preparing(ctx)
	if err != nil {
		return err
	}

	connected, disconnect := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer disconnect(nil)
	signals := make(chan bool)
	wg.Go(func() { disconnect(forward(connected, bus, signals)) })

	done := l.handle(ctx, bus, preparing)
	for {
		l.tendDeadMan(ctx)
		interval := cancelInterval
		if !preparing {
			interval = reconcileInterval
			l.Checked(l.reconcile(ctx, bus))
		}
		select {
		case preparing = <-signals:
			done = l.handle(ctx, bus, preparing)
		case <-done:
			l.Shutdowns.LeaveToSystem(ctx)
			l.release()
			done = nil
		case <-time.After(interval):
			if preparing { // logind sends no signal for "shutdown -c", or when it restarts and forgets the shutdown
				if still, err := bus.Preparing(ctx); err == nil && !still {
					preparing, done = false, l.handle(ctx, bus, false)
				}
			}
		case <-connected.Done():
			return context.Cause(connected)
		}
	}
}

// tendDeadMan keeps it armed for as long as systemd has a copy of the lock.
func (l *Logind) tendDeadMan(ctx context.Context) {
	if l.DeadMan == nil {
		return
	}
	tend := l.DeadMan.Disarm
	if l.Lock.stored {
		tend = l.DeadMan.Postpone
	}
	if err := tend(ctx); err != nil && ctx.Err() == nil {
		l.Log.Warn("cannot set the timer that frees logind's lock from a dead agent", zap.Error(err))
	}
}

func forward(ctx context.Context, bus Bus, signals chan<- bool) error {
	for {
		preparing, err := bus.Next(ctx)
		if err != nil {
			return err
		}
		select {
		case signals <- preparing:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// handle starts or cancels a shutdown, and returns what the lock now waits for.
func (l *Logind) handle(ctx context.Context, bus Bus, preparing bool) <-chan struct{} {
	if err := l.Lock.store(preparing); err != nil {
		l.Log.Warn("cannot update systemd's copy of logind's lock", zap.Error(err))
	}
	if !preparing {
		if stopping, _ := l.System.Stopping(ctx); !stopping && l.Shutdowns.GoingDown() {
			l.Log.Info("logind cancelled the shutdown")
			l.Shutdowns.Cancel()
		}
		return nil
	}
	done, err := l.start(ctx, bus)
	if ctx.Err() == nil {
		l.Checked(err)
		if err != nil {
			l.release()
		}
	}
	return done
}

func (l *Logind) start(ctx context.Context, bus Bus) (<-chan struct{}, error) {
	err := l.readLimit(ctx, bus)
	if !l.Shutdowns.InProgress() {
		// A kubelet that has dropped its lock is done, unless a takeover has restarted it.
		holders, _ := bus.Holders(ctx)
		if l.observeOnly.Store(l.kubeletHolds(holders) || (l.ObserveOnly() && l.TakeOver == nil)); l.ObserveOnly() {
			return nil, ErrKubeletEnforces
		} else if err != nil {
			return nil, err
		}
	}
	allowed := max(l.Limit(), config.LeastLimit) - time.Second
	trigger := shutdown.Trigger{Cause: api.Logind, Budget: min(l.Budget, allowed), Hold: Hold, GoingDown: true}
	if trigger.Returns = bus.Rebooting(ctx); trigger.Returns {
		trigger.Wait = min(l.RebootTimeout, allowed-trigger.Budget)
		trigger.Budget += trigger.Wait
	} else {
		trigger = l.Power.fit(trigger)
	}
	return l.Shutdowns.Start(ctx, trigger)
}

func (l *Logind) readLimit(ctx context.Context, bus Bus) error {
	limit, err := bus.Limit(ctx)
	l.limit.Store(int64(limit))
	if err == nil && limit < config.LeastLimit {
		err = fmt.Errorf("logind's InhibitDelayMaxSec is only %s, so the work is left to winddown-shutdown.service, where that is installed", limit)
	}
	return err
}

// reconcile holds the lock unless the kubelet is to keep its own. It goes by logind's
// own list, which loses a lock when logind restarts.
func (l *Logind) reconcile(ctx context.Context, bus Bus) error {
	holders, err := bus.Holders(ctx)
	if err != nil {
		return err
	}
	if l.observeOnly.Store(l.kubeletHolds(holders)); l.ObserveOnly() && l.TakeOver == nil {
		l.release()
		// The kubelet may be relying on the limit as it stands, so that much is kept.
		return errors.Join(ErrKubeletEnforces, l.raiseLimit(ctx, bus, 0))
	}
	if l.Lock.file == nil || !slices.Contains(holders, ownHolder) {
		l.release()
		if l.Lock.file, err = bus.Lock(ctx, ownHolder, "Stopping this node's pods in order"); err != nil {
			return err
		}
	}
	l.held.Store(true)
	err = errors.Join(l.raiseLimit(ctx, bus, l.RebootTimeout+l.Budget+config.LimitMargin), l.readLimit(ctx, bus))
	if l.ObserveOnly() && err == nil {
		err = l.takeOver(ctx, bus)
	}
	if l.ObserveOnly() {
		return errors.Join(ErrKubeletEnforces, err)
	}
	return err
}

// takeOver waits for the kubelet's lock to go. A shutdown that is announced meanwhile
// waits too, and so is not left to a kubelet that is about to be restarted.
func (l *Logind) takeOver(ctx context.Context, bus Bus) error {
	if err := l.TakeOver(ctx); err != nil {
		return fmt.Errorf("take over from the kubelet: %w", err)
	}
	for end := time.Now().Add(takeOverTimeout); time.Now().Before(end) && clock.Sleep(ctx, reloadPause); {
		if holders, err := bus.Holders(ctx); err == nil && !l.kubeletHolds(holders) {
			l.observeOnly.Store(false)
			break
		}
	}
	return nil
}

// raiseLimit takes 0 to mean the live limit.
func (l *Logind) raiseLimit(ctx context.Context, bus Bus, wanted time.Duration) error {
	live, err := bus.Limit(ctx)
	if err != nil {
		return err
	}
	l.limit.Store(int64(live))
	if wanted == 0 {
		return l.RaiseLimit(ctx, live, live)
	}
	wanted = max(wanted, config.LeastLimit)
	if err = l.RaiseLimit(ctx, wanted, live); err == nil && live < wanted {
		clock.Sleep(ctx, reloadPause)
	}
	return err
}

func (l *Logind) release() {
	l.held.Store(false)
	if err := l.Lock.Release(); err != nil {
		l.Log.Warn("cannot release logind's lock", zap.Error(err))
	}
}
