package fakecri

import (
	"context"
	"errors"

	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/runtime"
)

// Open returns a container's process. As with containerd, the runtime knows nothing
// of a signal that is sent to it, and need not be serving.
func (r *Runtime) Open(_ context.Context, id string) (pidfd.Process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.containers[id]
	if c == nil || !c.running() {
		return nil, pidfd.ErrEnded
	}
	if c.hangs {
		return nil, errors.New("its shim does not answer")
	}
	return process{r, c}, nil
}

type process struct {
	r *Runtime
	c *container
}

func (p process) Signal() error {
	p.r.mu.Lock()
	defer p.r.mu.Unlock()
	if !p.c.running() {
		return pidfd.ErrEnded
	}
	p.r.signal(p.c)
	return nil
}

func (p process) Kill() error {
	p.r.exit(p.c, runtime.ExitKilled)
	return nil
}

func (p process) Wait(ctx context.Context) error {
	select {
	case <-p.c.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (process) Close() error { return nil }
