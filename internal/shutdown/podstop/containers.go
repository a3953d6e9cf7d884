package podstop

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// restartTime is how long a runtime may take to restart.
const restartTime = 8 * time.Second

// Processes reaches containers past the runtime. See [pidfd.Finder].
type Processes interface {
	Open(ctx context.Context, containerID string) (pidfd.Process, error)
}

// Containers is the ways to a node's containers.
type Containers struct {
	Runtime    *runtime.Client
	RuntimePID func() int
	Exits      *runtime.Exits
	// Processes is nil if every signal is to go over CRI.
	Processes Processes
	Marks     Marks
}

// NewContainers leaves Processes for the caller to set, and Exits for it to run.
func NewContainers(client *runtime.Client, runDir string, log *zap.Logger) Containers {
	return Containers{Runtime: client, RuntimePID: client.PID, Exits: runtime.NewExits(client), Marks: Marks{runDir, clock.Uptime, log}}
}

// awaitRuntime gives one that is down the time to restart, and extra on top.
func (c Containers) awaitRuntime(ctx context.Context, extra time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, restartTime+extra)
	defer cancel()
	if c.Runtime.Await(ctx) != nil {
		return errors.New("the runtime does not answer")
	}
	return nil
}

// finish sees a stop through that was marked earlier. A call to the runtime may
// never have arrived, so it is made again, but only to one that would remember it.
func (c Containers) finish(ctx context.Context, id string, mark signalMark, timeout time.Duration) (int32, error) {
	due := time.Now().Add(timeout)
	if mark.Path != api.OverCRI {
		return c.awaitEnd(ctx, id, nil, timeout)
	}
	if err := c.awaitRuntime(ctx, timeout); err != nil {
		return 0, err
	}
	if mark.Runtime != 0 && mark.Runtime != c.RuntimePID() {
		return c.awaitEnd(ctx, id, nil, time.Until(due))
	}
	return c.Runtime.StopContainer(ctx, id, timeout)
}

// awaitEnd sends no stop signal, and kills the container after timeout. process may be nil.
func (c Containers) awaitEnd(ctx context.Context, id string, process pidfd.Process, timeout time.Duration) (int32, error) {
	grace, cancel := context.WithTimeout(ctx, timeout+1) // an exit at the very deadline is in time
	defer cancel()
	if process != nil && process.Wait(grace) == nil {
		return runtime.ExitUnknown, nil // until the runtime has caught up
	}
	if code, err := c.Exits.Wait(grace, id); err == nil || ctx.Err() != nil {
		return code, err
	}
	if process != nil && process.Kill() == nil {
		return runtime.ExitKilled, process.Wait(ctx)
	}
	return c.Runtime.StopContainer(ctx, id, 0)
}

// KillOverdue kills each container that a shutdown signalled and left, once its grace
// period is over: it may be half shut down, and nobody would ever signal it again. It
// tells ended of each that it sees end, and returns when all have.
func (c Containers) KillOverdue(ctx context.Context, ended func(id string, exitCode int32)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, id := range c.Marks.signals().Names() {
		mark, _ := c.Marks.signals().Get(id)
		if mark.KillAt == 0 {
			continue
		}
		wg.Go(func() {
			if status, err := c.Runtime.Status(ctx, id); err == nil && !status.Running {
				return
			}
			if code, err := c.finish(ctx, id, mark, max(ordering.MinStopTimeout, mark.KillAt-c.Marks.Uptime())); err == nil {
				ended(id, code)
			} else if ctx.Err() == nil {
				c.Marks.Log.Warn("cannot kill a container that outlived its grace period", zap.String("id", id), zap.Error(err))
			}
		})
	}
}
