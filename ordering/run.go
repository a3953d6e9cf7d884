package ordering

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Runtime acts on the containers of one pod, by name. Every method returns
// promptly once its context ends.
type Runtime interface {
	// PreStop runs the container's hook.
	PreStop(ctx context.Context, container string) error
	// Stop sends the stop signal, sends SIGKILL after timeout, and returns
	// once the container has ended.
	Stop(ctx context.Context, container string, timeout time.Duration) (exitCode int32, err error)
	// Wait returns once the container has ended, for whatever reason. It may
	// learn of that sooner than Stop does.
	Wait(ctx context.Context, container string) (exitCode int32, err error)
}

// Run stops p's running containers, and returns an error naming each that it
// did not see end. It calls emit for one event at a time, and before the
// action that the event announces, so that emit can keep a journal.
//
// Once ctx ends, Run starts no hook and sends no signal.
func Run(ctx context.Context, p Pod, rt Runtime, emit func(Event)) error {
	r := &run{pod: p, rt: rt, emit: emit, start: time.Now()}
	for _, c := range p.Containers {
		r.tasks = append(r.tasks, &task{Container: c, ended: make(chan struct{}), killAt: Never})
	}

	helpersCtx, stopHelpers := context.WithCancel(ctx)
	var stops sync.WaitGroup
	for i, t := range r.tasks {
		if !t.Stopped {
			r.helpers.Go(func() { r.watch(helpersCtx, t) })
			stops.Go(func() { t.err = r.stop(helpersCtx, i) })
		}
	}
	stops.Wait()
	stopHelpers()
	r.helpers.Wait()

	var errs []error
	for _, t := range r.tasks {
		if t.err != nil && !t.hasEnded() {
			errs = append(errs, fmt.Errorf("stop container %q: %w", t.Name, t.err))
		}
	}
	return errors.Join(errs...)
}

type run struct {
	pod     Pod
	rt      Runtime
	start   time.Time
	tasks   []*task
	helpers sync.WaitGroup // exit watchers and hooks

	mu   sync.Mutex // orders events, and guards each task's killAt
	emit func(Event)
}

type task struct {
	Container
	ended  chan struct{}
	killAt time.Duration
	err    error
}

func (t *task) hasEnded() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

func (r *run) stop(ctx context.Context, i int) error {
	t := r.tasks[i]
	hookEnd := r.hook(ctx, t, r.pod.hookDeadline(i))
	r.await(ctx, i, hookEnd)
	if err := ctx.Err(); err != nil {
		return err
	}

	signalled := r.pod.signalled(i, hookEnd, r.now())
	if !r.record(t, signalled) {
		return nil
	}
	code, err := r.rt.Stop(ctx, t.Name, signalled.Timeout)
	if err != nil {
		// It may still be running, so its sidecars go on waiting.
		r.record(t, Event{Kind: StopFailed, At: r.now(), Error: err.Error()})
		return err
	}
	r.record(t, Event{Kind: Ended, At: r.now(), ExitCode: code})
	return nil
}

// hook runs t's hook, if it has one, and returns when it ended. A hook that
// runs out of time is abandoned but not cancelled: it may yet finish its work.
func (r *run) hook(ctx context.Context, t *task, deadline time.Duration) time.Duration {
	if !t.HasHook || deadline == 0 || ctx.Err() != nil || !r.record(t, Event{Kind: HookStarted, At: r.now()}) {
		return 0
	}
	result := make(chan error, 1)
	r.helpers.Go(func() { result <- r.rt.PreStop(ctx, t.Name) })

	end := Event{Kind: HookEnded}
	select {
	case err := <-result:
		if err != nil {
			end.Error = err.Error()
		}
	case <-time.After(deadline - r.now()):
	case <-t.ended:
	case <-ctx.Done():
	}
	end.At = r.now()
	end.Abandoned = end.At >= deadline
	if ctx.Err() == nil {
		r.record(t, end)
	}
	return end.At
}

// await returns when container i is due for its signal.
func (r *run) await(ctx context.Context, i int, hookEnd time.Duration) {
	t, prerequisites := r.tasks[i], r.pod.prerequisites(i)
	if len(prerequisites) == 0 {
		return
	}
	r.record(t, Event{Kind: Waiting, At: r.now(), For: r.pod.names(prerequisites)})
	expired := time.After(r.pod.waitDeadline(i, hookEnd) - r.now())
	for _, j := range prerequisites {
		select {
		case <-r.tasks[j].ended:
		case <-expired:
			return
		case <-t.ended:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (r *run) watch(ctx context.Context, t *task) {
	if code, err := r.rt.Wait(ctx, t.Name); err == nil {
		r.record(t, Event{Kind: Ended, At: r.now(), ExitCode: code})
	}
}

// record emits e, unless t has ended, and reports whether it did. Ended is
// thus a container's last event, whether Stop or Wait sees it first.
func (r *run) record(t *task, e Event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.hasEnded() {
		return false
	}
	e.Container = t.Name
	if e.Kind == Signalled {
		t.killAt = e.At + e.Timeout
	}
	if e.Kind == Ended {
		// An earlier caller's timer may fire just ahead of ours, as each is
		// set in whole seconds. Sooner than that, SIGKILL had another cause.
		e.Killed = e.ExitCode == exitKilled && e.At > t.killAt-time.Second
		defer close(t.ended)
	}
	r.emit(e)
	return true
}

func (r *run) now() time.Duration { return time.Since(r.start) }
