package podstop

import (
	"cmp"
	"context"
	"errors"
	goruntime "runtime"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/runtime"
)

const (
	sandboxTimeout = 15 * time.Second
	// A busy containerd runs into its own deadlines, so a sandbox is tried again.
	sandboxAttempts = 3
	// slotTime is how long a sandbox that hangs keeps its slot.
	slotTime = 2 * time.Second
)

// Sandboxes stops them, a few at a time, since each stop starts several programs.
type Sandboxes struct{ slots chan struct{} }

// NewSandboxes allows four at a time for each core.
func NewSandboxes() Sandboxes { return Sandboxes{make(chan struct{}, 4*goruntime.NumCPU())} }

// Stop tears the network of a stopped pod down. That takes CRI's record of each of its
// containers. A runtime that has not got that far after wait is left with the empty sandbox.
func (b Sandboxes) Stop(ctx context.Context, s *Stopper, pod inventory.Pod, wait time.Duration) {
	waiting, cancel := context.WithTimeout(ctx, min(wait, recordTimeout))
	defer cancel()
	var err error
	for _, id := range pod.Latest {
		err = cmp.Or(err, s.Exits.AwaitRecord(waiting, id))
	}
	if err == nil {
		s.RecordExits(ctx, pod)
		select {
		case b.slots <- struct{}{}:
		case <-waiting.Done():
			err = waiting.Err()
		}
	}
	if err != nil {
		s.Journal.Step(pod.UID(), api.Stop, journal.Skipped("the runtime is busy or down, so the empty sandbox is left to the system"), "")
		return
	}
	free := sync.OnceFunc(func() { <-b.slots })
	defer free()
	defer time.AfterFunc(slotTime, free).Stop()
	for _, id := range pod.Sandboxes {
		if err := stopSandbox(ctx, s.Runtime, id); err != nil {
			s.Journal.Step(pod.UID(), api.Stop, err, "")
		}
	}
}

func stopSandbox(ctx context.Context, client *runtime.Client, id string) (err error) {
	for range sandboxAttempts {
		attempt, cancel := context.WithTimeout(ctx, sandboxTimeout)
		err = client.StopSandbox(attempt, id)
		if cancel(); err == nil || ctx.Err() != nil || errors.Is(err, runtime.ErrRunning) {
			break
		}
	}
	return err
}
