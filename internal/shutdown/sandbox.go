package shutdown

import (
	"context"
	"errors"
	goruntime "runtime"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/node/inventory"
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
	// lastTurnPatience is how long a system that is going down waits to stop the sandbox
	// of a pod that stays. After the boot, the kubelet frees its address in any case.
	lastTurnPatience = time.Second
)

// stopSandboxes waits for its turn for as long as patience lasts. It tries again,
// as a busy containerd runs into its own deadlines.
func (r *Run) stopSandboxes(ctx context.Context, pod inventory.Pod, patience time.Duration) {
	r.rush.await(ctx)
	for _, id := range pod.Sandboxes {
		err := r.stopSandbox(ctx, id, patience)
		for n := 1; n < sandboxAttempts && err != nil && ctx.Err() == nil && !errors.Is(err, runtime.ErrRunning) && !errors.Is(err, errNoTurn); n++ {
			err = r.stopSandbox(ctx, id, patience)
		}
		if err != nil {
			r.step(pod.UID(), report.Stop, err, "")
		}
	}
}

var errNoTurn = skipped("the runtime is busy, so its empty sandbox is left to the system")

func newTurns() chan struct{} { return make(chan struct{}, 4*goruntime.NumCPU()) }

func (r *Run) stopSandbox(ctx context.Context, id string, patience time.Duration) error {
	select {
	case r.turns <- struct{}{}:
	case <-time.After(patience):
		return errNoTurn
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
