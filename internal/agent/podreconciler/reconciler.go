// Package podreconciler looks after the pods that opted in, between shutdowns: it opens
// their gates, publishes whether they are safe to stop, hands them over when the guard
// asks, and undoes that.
//
// It touches those pods' conditions, Events and handlers, and no other pod.
package podreconciler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
)

const (
	tick = 250 * time.Millisecond
	// checkInterval is how stale the published result of done may be.
	checkInterval = 3 * time.Second
	// abandonedAfter is when a "winddown stop" that closed a gate counts as dead.
	abandonedAfter = 10 * time.Minute
)

// Reconciler is a node's.
type Reconciler struct {
	Handovers handover.Runner
	// Listed has the node's pods in the API server, and Running those in the runtime.
	Listed  func() []*corev1.Pod
	Running func() []inventory.Pod
	// Changed receives after either may have.
	Changed      <-chan struct{}
	ShuttingDown func() bool
	Log          *zap.Logger
}

// Run tends the pods until ctx ends.
func (s *Reconciler) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	followed := map[string]bool{}
	tried := map[types.UID]string{}
	var cleared, pruned time.Time
	for clock.Sleep(ctx, tick) {
		if time.Since(cleared) >= checkInterval {
			clear(tried)
			cleared = time.Now()
		}
		if time.Since(pruned) >= time.Hour {
			s.Handovers.Prune()
			pruned = time.Now()
		}
		s.openGates(ctx, tried)

		present := map[string]bool{}
		for _, pod := range s.Running() {
			if uid := pod.UID(); pod.Handover != "" {
				if present[uid] = true; !followed[uid] {
					wg.Go(func() { (&handoverPod{Reconciler: s, uid: uid}).run(ctx) })
				}
			}
		}
		if followed = present; len(followed) == 0 && !slices.ContainsFunc(s.Listed(), podspec.IsGated) {
			select {
			case <-s.Changed:
			case <-ctx.Done():
			}
		}
	}
}

// openGates tries each version of a pod once. The patch holds only for that
// version, so it cannot reopen a gate that a shutdown has closed since.
func (s *Reconciler) openGates(ctx context.Context, tried map[types.UID]string) {
	for _, pod := range s.Listed() {
		gate := podspec.Condition(pod, podspec.Serving)
		cancelled := gate.Status == corev1.ConditionFalse && pod.DeletionTimestamp == nil && podspec.IsGated(pod) && !podspec.IsFinished(pod) &&
			(gate.Reason == podspec.NodeShutdown || (gate.Reason == podspec.Stopping && time.Since(gate.LastTransitionTime.Time) > abandonedAfter))
		if (!podspec.AwaitsGate(pod) && !cancelled) || tried[pod.UID] == pod.ResourceVersion || s.ShuttingDown() {
			continue
		}
		tried[pod.UID] = pod.ResourceVersion
		if err := s.Handovers.Cluster.SetCondition(ctx, kube.RefOf(pod), kube.OpenGate(pod.ResourceVersion)); err != nil {
			s.Log.Debug("cannot open a gate yet", zap.String("pod", podspec.Key(pod)), zap.Error(err))
		}
	}
}

// handoverPod is one pod with a handover.
type handoverPod struct {
	*Reconciler
	uid string
	// served is the time of the request that was last acted on.
	served, checked time.Time
	// reported is the last problem that was written as an Event.
	reported string
}

// run returns when the pod is gone.
func (w *handoverPod) run(ctx context.Context) {
	for clock.Sleep(ctx, tick) {
		pod, ok := inventory.Find(w.Running(), w.uid)
		if !ok {
			return
		}
		asked := podspec.Condition(pod.Spec, podspec.StopRequested)
		fresh := asked.Status == corev1.ConditionTrue && !asked.LastTransitionTime.Time.Equal(w.served)
		if pod.Spec.DeletionTimestamp != nil || w.ShuttingDown() || (!fresh && time.Since(w.checked) < checkInterval) {
			continue
		}
		w.served = asked.LastTransitionTime.Time
		if h, err := w.Handovers.For(pod); err == nil {
			w.reconcile(ctx, pod, h, fresh)
		} else if errors.Is(err, handover.ErrNotRunning) {
			w.publish(ctx, pod, kube.Condition{Holds: true, Reason: "NotRunning", Message: "There is nothing to hand over."})
		} else {
			w.report(ctx, pod, "InvalidHandover", err)
		}
		w.checked = time.Now()
	}
}

func (w *handoverPod) reconcile(ctx context.Context, pod inventory.Pod, h *handover.Handover, fresh bool) {
	asked := podspec.Condition(pod.Spec, podspec.StopRequested)
	lapses := handover.Lapses(h.Spec, asked)
	restarted := pod.Running[h.Container].StartedAt.After(asked.LastTransitionTime.Add(time.Second)) // as after a reboot
	unsafe := kube.Condition{Reason: "NotDone", Message: "The pod is not safe to stop."}
	switch {
	case asked.Status == corev1.ConditionTrue && time.Now().Before(lapses) && !restarted:
		unsafe = kube.Condition{Reason: podspec.InProgress, Message: "The pod is handing over."}
		if fresh {
			w.publish(ctx, pod, unsafe)
			detail, err := h.Perform(ctx, lapses)
			w.Log.Info("handed over for the guard", zap.String("pod", podspec.Key(pod.Spec)), zap.String("detail", detail), zap.Error(err))
			if now, ok := inventory.Find(w.Running(), w.uid); ok {
				pod = now
			}
		}
	case asked.Status == corev1.ConditionTrue:
		w.set(ctx, pod, kube.Condition{Type: podspec.StopRequested, Reason: "Lapsed", Message: "Nobody went through with the delete."})
	case h.Owed():
		w.report(ctx, pod, "HandoverUndoFailed", h.Cancel(ctx))
	}
	if h.Check(ctx) == nil {
		w.publish(ctx, pod, kube.Condition{Holds: true, Reason: "Done", Message: "The pod is safe to stop."})
	} else if ctx.Err() == nil {
		w.publish(ctx, pod, unsafe)
	}
}

// publish patches only on a change.
func (w *handoverPod) publish(ctx context.Context, pod inventory.Pod, c kube.Condition) {
	c.Type = podspec.HandoverDone
	if before := podspec.Condition(pod.Spec, c.Type); before.Reason != c.Reason {
		if before.Type != "" && podspec.Holds(pod.Spec, c.Type) == c.Holds {
			c.Since = before.LastTransitionTime.Time
		}
		w.set(ctx, pod, c)
	}
}

func (w *handoverPod) set(ctx context.Context, pod inventory.Pod, c kube.Condition) {
	if pod.Object == "" {
		return
	}
	if err := w.Handovers.Cluster.SetCondition(ctx, pod.Ref(), c); err != nil {
		w.Log.Debug("cannot set a condition yet", zap.String("pod", podspec.Key(pod.Spec)), zap.Error(err))
	}
}

// report writes a lasting problem as an Event, once.
func (w *handoverPod) report(ctx context.Context, pod inventory.Pod, reason string, problem error) {
	if problem == nil || problem.Error() == w.reported || pod.Object == "" {
		return
	}
	if w.Handovers.Cluster.WriteEvent(ctx, kube.Event{Pod: pod.Ref(), Warning: true, Reason: reason, Message: problem.Error()}) == nil {
		w.reported = problem.Error()
		w.Log.Warn("a pod's handover has a problem", zap.String("pod", podspec.Key(pod.Spec)), zap.Error(problem))
	}
}
