package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/systemd"
)

const (
	lockHolder    = "winddown"
	kubeletHolder = "kubelet"
	lockName      = "inhibitor"
	// reconcileInterval is how often the lock and the kubelet are checked on.
	reconcileInterval = 5 * time.Second
	// downHold is how long a node stays fenced if an announced shutdown neither
	// comes nor is called off.
	downHold = 3 * time.Minute
	// limitMargin is how far above the budget a pod sets logind's limit, and
	// reloadPause how long logind gets to read that.
	limitMargin = 10 * time.Second
	reloadPause = 200 * time.Millisecond
)

// inhibitor holds logind's delay lock, and spends it on a shutdown.
type inhibitor struct {
	agent *Agent
	// settled closes after the first attempt at the lock.
	settled chan struct{}
	settle  sync.Once

	lock      *os.File
	preparing bool
	problems  problemLog

	held, observeOnly atomic.Bool
	limit             atomic.Int64
}

func (in *inhibitor) run(ctx context.Context) {
	in.problems = problemLog{log: in.agent.log, failed: "not covering logind's shutdowns", mended: "covering logind's shutdowns"}
	in.lock = systemd.StoredFile(lockName)
	// Only our copy is closed: systemd's keeps a shutdown waiting for the next process.
	defer func() { _ = in.lock.Close() }()
	for {
		err := in.session(ctx)
		if ctx.Err() != nil {
			return
		}
		in.note(err)
		clock.Sleep(ctx, time.Second)
	}
}

func (in *inhibitor) note(problem error) {
	in.problems.note(problem)
	status := "Ready to stop this node's pods"
	if problem != nil {
		status = "Not covering logind's shutdowns: " + in.problems.last
	}
	_ = systemd.Status(status) // the log has it too
	in.settle.Do(func() { close(in.settled) })
}

// session follows logind for as long as one connection lasts.
func (in *inhibitor) session(ctx context.Context) error {
	logind, err := in.agent.host.Logind(ctx)
	if err != nil {
		return err
	}
	defer logind.Close()
	// The signal comes only once, and may have come while nobody listened.
	preparing, err := logind.Preparing(ctx)
	if err != nil {
		return err
	}
	run := in.turn(ctx, logind, preparing)
	for ctx.Err() == nil {
		if !in.preparing {
			in.note(in.reconcile(ctx, logind))
		}
		in.settle.Do(func() { close(in.settled) })

		switch starting, err := next(ctx, logind, run); {
		case err == nil:
			run = in.turn(ctx, logind, starting)
		case run != nil && run.Finished():
			in.agent.manager.HandToSystem(ctx)
			in.release()
			run = nil
		case !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled):
			return err
		case run == nil && in.preparing: // a logind that restarts forgets the shutdown, and says nothing
			if still, err := logind.Preparing(ctx); err == nil && !still {
				in.turn(ctx, logind, false)
			}
		}
	}
	return ctx.Err()
}

// next waits for logind, for the end of run if there is one, or for the next check.
func next(ctx context.Context, logind *systemd.Logind, run *shutdown.Run) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileInterval)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	if run != nil {
		wg.Go(func() {
			select {
			case <-run.Done():
				cancel()
			case <-ctx.Done():
			}
		})
	}
	return logind.Next(ctx)
}

// turn acts on logind's word, and returns the shutdown that the lock now waits for.
func (in *inhibitor) turn(ctx context.Context, logind *systemd.Logind, preparing bool) *shutdown.Run {
	a := in.agent
	in.preparing = preparing
	if !preparing {
		if stopping, _ := a.host.System.Stopping(ctx); !stopping && a.manager.GoingDown() {
			a.log.Info("logind called the shutdown off")
			a.manager.Cancel()
		}
		return nil
	}
	run, err := in.start(ctx, logind)
	if err != nil && ctx.Err() == nil {
		a.log.Warn("not acting on logind's shutdown", zap.Error(err))
		in.release()
	}
	return run
}

func (in *inhibitor) start(ctx context.Context, logind *systemd.Logind) (*shutdown.Run, error) {
	a := in.agent
	limit, err := in.readLimit(ctx, logind)
	if a.manager.Current() == nil {
		aside := a.mayShutDown(ctx)
		in.observeOnly.Store(aside != nil)
		if err := cmp.Or(aside, err); err != nil {
			return nil, err
		}
	}
	budget := min(a.settings.Policy.Budget, max(limit, config.LeastLimit)-time.Second)
	return a.manager.Start(ctx, shutdown.Request{Cause: report.Logind, Budget: budget, Hold: downHold})
}

func (in *inhibitor) readLimit(ctx context.Context, logind *systemd.Logind) (time.Duration, error) {
	limit, err := logind.Limit(ctx)
	in.limit.Store(int64(limit))
	if err == nil && limit < config.LeastLimit {
		err = fmt.Errorf("logind's InhibitDelayMaxSec is only %s, so the work is left to winddown-shutdown.service, where that is installed", limit)
	}
	return limit, err
}

// reconcile holds the lock if it should. It goes by logind's own list, which a
// stored lock may have dropped out of.
func (in *inhibitor) reconcile(ctx context.Context, logind *systemd.Logind) error {
	holders, err := logind.Holders(ctx)
	if err != nil {
		return err
	}
	aside := in.agent.manager.Current() == nil && slices.Contains(holders, kubeletHolder)
	if in.observeOnly.Store(aside); aside {
		in.release()
		return errKubeletEnforces
	}
	if in.lock == nil || !slices.Contains(holders, lockHolder) {
		in.release()
		if in.lock, err = logind.Lock(ctx, lockHolder, "Stopping this node's pods in order"); err != nil {
			return err
		}
		if err := systemd.StoreFile(lockName, in.lock); err != nil {
			in.agent.log.Warn("the lock will not survive a crash", zap.Error(err))
		}
	}
	in.held.Store(true)
	limit, err := in.readLimit(ctx, logind)
	if raise, wanted := in.agent.host.RaiseLimit, in.agent.settings.Policy.Budget+limitMargin; raise != nil && limit < wanted {
		if err := raise(ctx, wanted); err != nil {
			return err
		}
		clock.Sleep(ctx, reloadPause)
		_, err = in.readLimit(ctx, logind)
	}
	return err
}

func (in *inhibitor) release() {
	in.held.Store(false)
	if in.lock == nil {
		return
	}
	if err := errors.Join(systemd.DropFile(lockName), in.lock.Close()); err != nil {
		in.agent.log.Warn("cannot release logind's lock", zap.Error(err))
	}
	in.lock = nil
}

// dropStoredLock lets go of a lock that an enforcing process left with systemd.
func dropStoredLock() error {
	if lock := systemd.StoredFile(lockName); lock != nil {
		return errors.Join(systemd.DropFile(lockName), lock.Close())
	}
	return nil
}
