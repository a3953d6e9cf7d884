// Package handover runs the handlers by which a pod moves its data or its leadership
// away before it stops.
//
// It touches only that pod's containers, addresses, conditions and Events, and its own
// records in the state directory.
package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/handoverspec"
	"github.com/winddown-dev/winddown/probes"
)

const (
	pollInterval = 500 * time.Millisecond
	// retryInterval spaces out a begin that fails.
	retryInterval = 2 * time.Second
	doneTimeout   = 5 * time.Second
	// noteTimeout is short, since nothing waits on a note in the API server.
	noteTimeout = time.Second
	// Lapse is how long a request to stop stands after its timeout, or after it
	// was last repeated. A controller backs off for up to 1000 s, and has to find
	// the handover still standing.
	Lapse = 20 * time.Minute
)

// ErrNotRunning means that there is nothing to hand over.
var ErrNotRunning = errors.New("its container is not running")

// Cluster is the API server. See [kube.Client].
type Cluster interface {
	SetCondition(ctx context.Context, pod kube.Ref, c kube.Condition) error
	WriteEvent(ctx context.Context, e kube.Event) error
}

// Runner runs the handovers of a node's pods.
type Runner struct {
	Execer   probes.Execer
	Cluster  Cluster
	StateDir string
	// Uptime is the clock of a handover that outlasts the process.
	Uptime func() time.Duration
	Log    *zap.Logger
}

// Lapses returns when a request to stop counts as cancelled.
func Lapses(s handoverspec.Spec, request corev1.PodCondition) time.Time {
	return slices.MaxFunc([]time.Time{request.LastTransitionTime.Add(s.Timeout()), request.LastProbeTime.Time}, time.Time.Compare).Add(Lapse)
}

// Handover is that of one running pod.
type Handover struct {
	handoverspec.Spec
	runner Runner
	pod    inventory.Pod
	target probes.Target
}

// For reads the annotation that pod's sandbox was created with. Whoever may
// only patch the pod can thus not have a command run in it.
func (r Runner) For(pod inventory.Pod) (*Handover, error) {
	spec, err := handoverspec.Parse(pod.Handover, pod.Spec)
	if err != nil {
		return nil, err
	}
	instance, running := pod.Running[spec.Container]
	if !running {
		return nil, ErrNotRunning
	}
	target := probes.Target{Container: podspec.Container(pod.Spec, spec.Container), ContainerID: instance.ID, Execer: r.Execer}
	if ips := pod.Probed(false).IPs; len(ips) > 0 {
		target.IP = ips[0]
	}
	return &Handover{spec, r, pod, target}, nil
}

func (h *Handover) run(ctx context.Context, handler *handoverspec.Handler, timeout time.Duration) error {
	if handler == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return h.target.Probe(ctx, &corev1.Probe{
		TimeoutSeconds: int32(timeout / time.Second), ProbeHandler: corev1.ProbeHandler{Exec: handler.Exec, HTTPGet: handler.HTTPGet},
	})
}

// Check returns nil if the pod is safe to stop.
func (h *Handover) Check(ctx context.Context) error { return h.run(ctx, h.Done, doneTimeout) }

// Perform returns once the pod is safe to stop, with what it took, or else at the
// handover's timeout or ctx's end. If this container's handover was begun before,
// it goes on with that one. Should the pod still run at cancelledAt, the agent
// undoes it.
func (h *Handover) Perform(ctx context.Context, cancelledAt time.Time) (string, error) {
	r, begun := h.record()
	if !begun || r.ContainerID != h.target.ContainerID || r.Undoing {
		r, begun = record{Pod: podspec.Key(h.pod.Spec), ContainerID: h.target.ContainerID, Since: time.Now(), Uptime: h.runner.Uptime()}, false
	} else if r.Uptime > 0 { // the same container means the same boot
		r.Since = time.Now().Add(r.Uptime - h.runner.Uptime())
	}
	limited, cancel := context.WithDeadline(ctx, r.Since.Add(h.Timeout()))
	defer cancel()
	asking := limited
	if limited.Err() != nil { // an earlier handover's time is up, but it may well be done
		asking = ctx
	}
	err := h.Check(asking)
	if err == nil && !begun {
		return "it was safe to stop already", nil
	}

	r.CancelledAt = cancelledAt
	h.save(r)
	if h.Undo != nil {
		h.setOwed(limited, true)
	}
	err = h.await(limited, r, err)
	took := time.Since(r.Since).Round(100 * time.Millisecond)
	if err != nil {
		err = fmt.Errorf("not done after %s: %w", took, err)
		h.event(ctx, "HandoverTimedOut", err.Error(), true)
		return "", err
	}
	detail := fmt.Sprint("done after ", took)
	h.event(ctx, "HandedOver", detail, false)
	return detail, nil
}

// await returns the last failure that was not just the deadline's.
func (h *Handover) await(ctx context.Context, r record, last error) error {
	for last != nil && ctx.Err() == nil {
		wait, err := pollInterval, error(nil)
		if !r.Begun {
			if err = h.run(ctx, h.Begin, h.Timeout()); err != nil {
				wait, err = retryInterval, fmt.Errorf("begin: %w", err)
			} else {
				r.Begun = true
				h.save(r)
			}
		}
		if done := h.Check(ctx); done == nil {
			return nil
		} else if ctx.Err() == nil {
			last = cmp.Or(err, fmt.Errorf("done: %w", done))
		}
		clock.Sleep(ctx, wait)
	}
	return last
}

// Owed reports whether it is time to undo: the pod is back and ready, or its
// stop was called off.
func (h *Handover) Owed() bool {
	r, begun := h.record()
	if begun && r.ContainerID == h.target.ContainerID {
		return time.Now().After(r.CancelledAt)
	}
	owed := podspec.Condition(h.pod.Spec, podspec.UndoOwed)
	// A mirror pod's conditions outlive a reboot, so the container's own status has to agree.
	status := h.pod.Spec.Status
	ready := podspec.Holds(h.pod.Spec, corev1.ContainersReady) && slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.Ready && strings.HasSuffix(s.ContainerID, "://"+h.target.ContainerID)
	})
	return ready && (begun || (owed.Status == corev1.ConditionTrue && owed.Reason == podspec.Replaced))
}

// Cancel undoes the handover, if it was begun.
func (h *Handover) Cancel(ctx context.Context) error {
	r, begun := h.record()
	if !begun && !podspec.Holds(h.pod.Spec, podspec.UndoOwed) {
		return nil
	}
	if begun && !r.Undoing {
		r.Undoing = true
		h.save(r)
	}
	if h.Undo != nil {
		if err := h.run(ctx, h.Undo, h.Timeout()); err != nil {
			return fmt.Errorf("undo: %w", err)
		}
		h.setOwed(ctx, false)
		h.event(ctx, "HandoverUndone", "The pod takes work again.", false)
	}
	return h.file().Remove()
}

// setOwed lets the controller carry the undo to a replacement on another node.
func (h *Handover) setOwed(ctx context.Context, owed bool) {
	c := kube.Condition{Type: podspec.UndoOwed, Reason: "Undone", Message: "The handover was undone."}
	if owed {
		c = kube.Condition{Type: podspec.UndoOwed, Holds: true, Reason: "Begun", Message: "A handover was begun."}
	}
	h.note(ctx, func(ctx context.Context) error { return h.runner.Cluster.SetCondition(ctx, h.pod.Ref(), c) })
}

func (h *Handover) event(ctx context.Context, reason, message string, warning bool) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		h.note(context.WithoutCancel(ctx), func(ctx context.Context) error {
			return h.runner.Cluster.WriteEvent(ctx, kube.Event{Pod: h.pod.Ref(), Reason: reason, Message: message, Warning: warning})
		})
	}
}

func (h *Handover) note(ctx context.Context, write func(context.Context) error) {
	if h.pod.Object == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	if err := write(ctx); err != nil {
		h.runner.Log.Info("cannot note a handover in the API server", zap.String("pod", podspec.Key(h.pod.Spec)), zap.Error(err))
	}
}
