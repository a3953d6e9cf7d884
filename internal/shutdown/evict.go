package shutdown

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/plan"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

const (
	// evictionPatience is how long a disruption budget may go on refusing.
	evictionPatience = 20 * time.Second
	// kubeletPatience is how long after the grace period the kubelet may take.
	kubeletPatience = 30 * time.Second
)

// PlanEvict predicts the kubelet's part of [Node.Evict].
func PlanEvict(pods []inventory.Pod) report.Document {
	specs := make([]*corev1.Pod, len(pods))
	for i, pod := range pods {
		specs[i] = pod.AsRunning()
	}
	return MarkUnordered(plan.Delete(specs, 0).Predict(), pods)
}

// Evict has a live kubelet stop some pods, once they have handed over and been
// withdrawn. A pod that is not evicted in the end is put back to work.
func (n *Node) Evict(ctx context.Context, pods []inventory.Pod) *Run {
	planned := PlanEvict(pods)
	for i := range planned.Pods {
		planned.Pods[i].ByKubelet = true
	}
	return n.each(planned, pods, func(r *Run, pod inventory.Pod) {
		if pod.Spec.DeletionTimestamp == nil {
			if err := r.evict(ctx, pod); err != nil {
				r.putBack(ctx, pod, err)
				r.write(entry{Pod: pod.UID(), State: report.LeftRunning})
				return
			}
		}
		r.follow(ctx, pod)
	})
}

func (r *Run) evict(ctx context.Context, pod inventory.Pod) error {
	api := r.node.Cluster
	stopping := kube.Condition{Reason: podspec.Stopping, Message: `"winddown stop" is stopping the pod.`}
	if r.owesHandover(pod) {
		r.handOver(ctx, pod, ordering.Never, handover.Lapse)
		stopping.Type = podspec.StopRequested // the guard has nothing to add
		if err := api.SetCondition(ctx, pod.Ref(), stopping); err != nil {
			return err
		}
	}
	// Only a gate withdraws a pod from a live kubelet, which would reset Ready.
	if podspec.IsGated(pod.Spec) {
		if stopping.Type = podspec.Serving; podspec.Condition(pod.Spec, podspec.Serving).Status != corev1.ConditionFalse {
			if err := api.SetCondition(ctx, pod.Ref(), stopping); err != nil {
				return err
			}
		}
		r.write(entry{Pod: pod.UID(), State: report.Withdrawn})
		unlisting, cancel := context.WithTimeout(ctx, 2*unlistTimeout)
		defer cancel()
		r.confirm(unlisting, pod.Spec.Namespace, []inventory.Pod{pod})
		clock.Sleep(ctx, r.policy.Settle)
	} else {
		r.step(pod.UID(), report.Withdraw, skipped("it has no %s gate, so only the eviction withdraws it", podspec.Serving), "")
	}

	err := ctx.Err()
	for giveUp := time.Now().Add(evictionPatience); err == nil; {
		// Once the request is out, an interrupt must not leave its result unknown.
		if err = api.Evict(context.WithoutCancel(ctx), pod.Ref()); !errors.Is(err, kube.ErrNotNow) || time.Now().After(giveUp) || !clock.Sleep(ctx, time.Second) {
			break
		}
		err = nil
	}
	if err == nil {
		r.step(pod.UID(), report.Release, nil, "evicted")
	}
	return err
}

func (r *Run) putBack(ctx context.Context, pod inventory.Pod, cause error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	errs := []error{fmt.Errorf("not evicted: %w", cause)}
	if podspec.IsGated(pod.Spec) {
		errs = append(errs, r.node.Cluster.ReopenGate(ctx, pod.Ref(), podspec.Stopping))
	}
	if h, err := r.node.Handovers().For(pod); err == nil {
		errs = append(errs, h.CallOff(ctx),
			r.node.Cluster.SetCondition(ctx, pod.Ref(), kube.Condition{Type: podspec.StopRequested, Reason: "CalledOff", Message: "The stop was called off."}))
	}
	r.step(pod.UID(), report.Release, errors.Join(errs...), "")
}

// follow records the ends of pod's containers, which is all that the runtime shows.
func (r *Run) follow(ctx context.Context, pod inventory.Pod) {
	r.write(entry{Pod: pod.UID(), State: report.Stopping})
	graph, began := pod.Graph(), r.now()
	ctx, cancel := context.WithTimeout(ctx, graph.Grace+kubeletPatience)
	defer cancel()
	var wg sync.WaitGroup
	for name, instance := range pod.Running {
		wg.Go(func() {
			if code, err := r.node.Exits.Wait(ctx, instance.ID); err == nil {
				end := ordering.Event{Container: name, Kind: ordering.Ended, ExitCode: code}
				end.Killed = code == runtime.ExitKilled && graph.Elapsed+r.now()-began > graph.Grace-time.Second
				r.write(entry{Pod: pod.UID(), Event: &end})
			}
		})
	}
	wg.Wait()
	state := report.Stopped
	if ctx.Err() != nil {
		state = report.LeftRunning
	}
	r.write(entry{Pod: pod.UID(), State: state})
}
