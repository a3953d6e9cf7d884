package podstop

import (
	"context"
	"errors"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/probes"
)

// podRuntime is the [ordering.Runtime] of one pod.
type podRuntime struct {
	*Stopper
	pod inventory.Pod
	// hookAges has, by container, how long ago someone else began its hook:
	// the kubelet, or this agent before a crash.
	hookAges map[string]time.Duration
}

// PreStop runs a container's hook, or waits for the one that was begun before.
func (c podRuntime) PreStop(ctx context.Context, name string) error {
	spec, id := podspec.Container(c.pod.Spec, name), c.pod.Running[name].ID
	hook := podspec.PreStop(spec)
	age, begun := c.hookAges[name]
	if !begun && hook.Exec != nil {
		if err := c.awaitRuntime(ctx, 0); err != nil {
			return err
		}
	}
	if !begun && c.Resumable {
		age, begun = c.Marks.claimHook(id)
	}
	switch {
	case !begun:
		target := probes.Target{Container: spec, ContainerID: id, Execer: c.Runtime}
		if len(c.pod.IPs) > 0 {
			target.IP = c.pod.IPs[0]
		}
		return runHook(ctx, func(ctx context.Context) error { return target.PreStop(ctx, hook) })
	case hook.Exec != nil:
		_ = c.Runtime.AwaitExecs(ctx, id) // a runtime that cannot tell leaves nothing to wait for
	case hook.Sleep != nil:
		clock.Sleep(ctx, podspec.Seconds(hook.Sleep.Seconds)-age)
	default: // nothing shows when someone else's request ends
		length := podspec.HookLength(c.pod.Spec, spec)
		if length.Assumed {
			length.Duration = podspec.StrictGraph(c.pod.Spec).Grace / 2
		}
		clock.Sleep(ctx, length.Duration-age)
	}
	return nil
}

// ErrStartOver is the cause with which to end a stop that is resumed at once. Its hooks go on.
var ErrStartOver = errors.New("the stop starts over")

// runHook ends a hook with ctx, for which containerd kills it, except after [ErrStartOver].
func runHook(ctx context.Context, hook func(context.Context) error) error {
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	go func() {
		defer cancel()
		result <- hook(detached)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		if !errors.Is(context.Cause(ctx), ErrStartOver) {
			cancel()
		}
		return ctx.Err()
	}
}

func (c podRuntime) Wait(ctx context.Context, name string) (int32, error) {
	return c.Exits.Wait(ctx, c.pod.Running[name].ID)
}
