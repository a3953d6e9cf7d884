package shutdown

import (
	"context"
	"errors"
	goruntime "runtime"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/inventory"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/runtime"
)

const (
	sandboxTimeout  = 15 * time.Second
	sandboxAttempts = 3
	// A sandbox's stop starts several programs. It waits for lull since the last
	// step of a container's, but no longer than turnTime, which is also how long
	// one that hangs keeps its turn.
	lull     = 100 * time.Millisecond
	turnTime = 2 * time.Second
)

// stopSandboxes tries again, as a busy containerd runs into its own deadlines.
func (r *Run) stopSandboxes(ctx context.Context, pod inventory.Pod) {
	r.rush.await(ctx)
	for _, id := range pod.Sandboxes {
		err := r.stopSandbox(ctx, id)
		for n := 1; n < sandboxAttempts && err != nil && ctx.Err() == nil && !errors.Is(err, runtime.ErrRunning); n++ {
			err = r.stopSandbox(ctx, id)
		}
		if err != nil {
			r.step(pod.UID(), report.Stop, err, "")
		}
	}
}

func newTurns() chan struct{} { return make(chan struct{}, 4*goruntime.NumCPU()) }

func (r *Run) stopSandbox(ctx context.Context, id string) error {
	select {
	case r.turns <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	yield := sync.OnceFunc(func() { <-r.turns })
	defer yield()
	defer time.AfterFunc(turnTime, yield).Stop()

	ctx, cancel := context.WithTimeout(ctx, sandboxTimeout)
	defer cancel()
	return r.node.Runtime.StopSandbox(ctx, id)
}

// rush tells when containers are stopping in quick succession.
type rush struct {
	mu       sync.Mutex
	pods     int
	lastStep time.Time
	over     chan struct{} // closes when pods falls to 0
}

// join counts a pod as stopping, until leave is called.
func (r *rush) join() (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pods++; r.pods == 1 {
		r.over = make(chan struct{})
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pods--; r.pods == 0 {
			close(r.over)
		}
	}
}

func (r *rush) step() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastStep = time.Now()
}

// await returns once no pod is stopping, or at the first lull.
func (r *rush) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, turnTime)
	defer cancel()
	for ctx.Err() == nil {
		r.mu.Lock()
		pods, wait, over := r.pods, lull-time.Since(r.lastStep), r.over
		r.mu.Unlock()
		if pods == 0 || wait <= 0 {
			return
		}
		select {
		case <-time.After(wait):
		case <-over:
		case <-ctx.Done():
		}
	}
}
