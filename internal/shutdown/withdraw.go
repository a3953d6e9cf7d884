package shutdown

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

// unlistTimeout is how long EndpointSlices get to follow, plus unlistPerPod for
// each pod: their controller makes 20 calls a second, and several for a Service.
const (
	unlistTimeout = 5 * time.Second
	unlistPerPod  = 100 * time.Millisecond
)

// withdraw takes pods out of their Services, and lets proxies and clients catch
// up for settle. It reports whether it changed any pod in the API server.
func (r *Run) withdraw(ctx context.Context, pods []inventory.Pod, settle time.Duration) bool {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod inventory.Pod) bool {
		p := r.ledger.pod(pod.UID())
		return !p.State.Before(report.Stopping) || (p.settled && !podspec.IsReady(pod.Spec))
	})
	if r.calledOff.Err() != nil {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.calledOff, cancel)()

	// Whatever the API server does, most of the wave's time is left for stopping.
	timeout := unlistTimeout + time.Duration(len(pods))*unlistPerPod
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/4)
	}
	unlisting, cancelUnlisting := context.WithTimeout(ctx, timeout)
	defer cancelUnlisting()
	marked := r.markNotReady(unlisting, pods)
	eachNamespace(marked, func(namespace string, pods []inventory.Pod) { r.confirm(unlisting, namespace, pods) })

	// A pod that could not be marked keeps its traffic, however long we wait. One
	// with a host port is waiting for load balancers to see /v1/serving fail.
	if slices.ContainsFunc(marked, r.survey.serves) || slices.ContainsFunc(pods, func(p inventory.Pod) bool { return podspec.HasHostPort(p.Spec) }) {
		if !clock.Sleep(ctx, settle) {
			return false
		}
	}
	for _, pod := range pods {
		r.write(entry{Pod: pod.UID(), Settled: true})
	}
	return len(marked) > 0
}

func (r *Run) markNotReady(ctx context.Context, pods []inventory.Pod) (marked []inventory.Pod) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, pod := range pods {
		r.write(entry{Pod: pod.UID(), State: report.Withdrawn})
		wg.Go(func() {
			err := skipped("it is not known to the API server")
			if pod.Object != "" {
				open := podspec.IsGated(pod.Spec) && podspec.Condition(pod.Spec, podspec.Serving).Status != corev1.ConditionFalse
				err = r.node.Cluster.MarkNotReady(ctx, pod.Ref(), open)
			}
			if err != nil {
				r.step(pod.UID(), report.Withdraw, err, "")
				return
			}
			mu.Lock()
			defer mu.Unlock()
			marked = append(marked, pod)
		})
	}
	wg.Wait()
	return marked
}

func (r *Run) confirm(ctx context.Context, namespace string, pods []inventory.Pod) {
	var uids []types.UID
	for _, pod := range pods {
		uids = append(uids, pod.Object)
	}
	remaining, err := r.node.Cluster.AwaitUnlisted(ctx, namespace, uids)
	listed := sets.New(remaining...)
	for _, pod := range pods {
		if listed.Has(pod.Object) {
			r.step(pod.UID(), report.Withdraw, resultError{err, report.Unconfirmed}, "")
		} else {
			r.step(pod.UID(), report.Withdraw, nil, "off the ready list")
		}
	}
}

// withdrawAhead withdraws the first wave before the fence, for a node whose
// proxy and way to the API server are paused with its kubelet. That kubelet
// marks its pods ready again every ten seconds, so it may take a second go.
func (r *Run) withdrawAhead(ctx context.Context) {
	if r.ledger.done(report.Fence) {
		return
	}
	for i := range r.policy.Waves {
		pods := r.due(ctx, i)
		if len(pods) == 0 {
			continue
		}
		allotted := r.allot(i, pods)
		ctx, cancel := context.WithTimeout(ctx, allotted/2)
		defer cancel()
		for n := 0; n < maxSweeps && r.withdraw(ctx, pods, ordering.SettleWithin(allotted, r.policy.SettleOf(i))); n++ {
			pods = r.due(ctx, i)
		}
		return
	}
}
