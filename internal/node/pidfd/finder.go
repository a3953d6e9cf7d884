// Package pidfd signals and watches a container's main process through a pidfd, where
// that is provably what the runtime would do.
//
// It touches that process, with no signal but its stop signal and SIGKILL. It reads /proc, and
// asks containerd.
package pidfd

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/runtime"
)

// askTimeout is how long a stop may wait for an answer that was not got ahead.
const askTimeout = time.Second

// ErrEnded matches the error for a process that is gone.
var ErrEnded = errors.New("it has ended")

// Process is a container's main process.
type Process interface {
	// Signal sends the stop signal. After an error, none was sent.
	Signal() error
	// Kill sends SIGKILL, for when the runtime cannot.
	Kill() error
	// Wait returns nil once every process of the container has ended.
	Wait(ctx context.Context) error
	Close() error
}

// Finder finds the processes of one runtime's containers.
type Finder struct {
	Runtime *runtime.Client

	mu    sync.Mutex
	tasks map[string]answer // by container ID
}

type answer struct {
	task runtime.Task
	err  error
}

// Prepare asks the runtime about each running container once, so that a shutdown
// need not, and forgets all others. What fails is left to the next call.
func (f *Finder) Prepare(ctx context.Context, running map[string]bool) {
	f.mu.Lock()
	maps.DeleteFunc(f.tasks, func(id string, _ answer) bool { return !running[id] })
	f.mu.Unlock()
	for id := range running {
		if _, known := f.known(id); known {
			continue
		}
		p, err := f.Open(ctx, id)
		if err == nil {
			_ = p.Close() // it was only tried
		} else if ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			return
		}
	}
}

// Open returns a running container's process, or why it is left to the runtime.
func (f *Finder) Open(ctx context.Context, id string) (Process, error) {
	a, known := f.known(id)
	if !known {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		if a.task, a.err = f.Runtime.Task(ctx, id); a.err != nil && !errors.Is(a.err, runtime.ErrNoTask) {
			return nil, errors.Join(a.err, ctx.Err())
		}
		if a.err == nil {
			a.err = sharesPIDs(f.Runtime.PID())
		}
		f.remember(id, a)
	}
	if a.err != nil {
		return nil, a.err
	}
	return open(id, a.task)
}

func (f *Finder) known(id string) (answer, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a, ok := f.tasks[id]
	return a, ok
}

func (f *Finder) remember(id string, a answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tasks == nil {
		f.tasks = map[string]answer{}
	}
	f.tasks[id] = a
}
