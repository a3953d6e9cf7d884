// Package traffic takes pods out of their Services before they stop.
//
// It touches those pods' conditions, and reads EndpointSlices.
package traffic

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// UnlistTimeout is how long EndpointSlices get to follow, plus unlistPerPod for
// each pod: their controller makes 20 calls a second, and several for a Service.
const (
	UnlistTimeout = 5 * time.Second
	unlistPerPod  = 100 * time.Millisecond
)

// Endpoints shows when a withdrawal has taken effect. See [kube.Client].
type Endpoints interface {
	AwaitUnlisted(ctx context.Context, namespace string, pods []types.UID) ([]types.UID, error)
}

// API is what this package asks of the API server.
type API interface {
	Endpoints
	EndpointSlices(ctx context.Context, namespace string) ([]discoveryv1.EndpointSlice, error)
	ClearAddresses(ctx context.Context, pod kube.Ref) error
	MarkNotReady(ctx context.Context, pod kube.Ref, closeGate bool) error
}

// Idle has the pods that are known to take no traffic from a Service.
type Idle map[types.UID]bool

// FindIdle changes nothing. Where it cannot read EndpointSlices, it goes by readiness.
func FindIdle(ctx context.Context, cluster API, pods []inventory.Pod) Idle {
	idle := Idle{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for namespace, pods := range inventory.InAPI(pods) {
		wg.Go(func() {
			list, err := cluster.EndpointSlices(ctx, namespace)
			selected := map[types.UID]bool{}
			for _, slice := range list {
				for _, e := range slice.Endpoints {
					selected[cmp.Or(e.TargetRef, &corev1.ObjectReference{}).UID] = true
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for _, pod := range pods {
				idle[pod.Object] = !selected[pod.Object] && (err == nil || !podspec.IsReady(pod.Spec))
			}
		})
	}
	wg.Wait()
	return idle
}

// Serves reports whether pod may be taking traffic.
func (idle Idle) Serves(pod inventory.Pod) bool {
	return podspec.HasHostPort(pod.Spec) || (pod.Object != "" && !idle[pod.Object])
}

// Withdraw marks pods as not ready, and returns those that it marked once no
// EndpointSlice has them as serving. The kubelet has to be paused for that to last.
// A pod that a Service would go on listing also loses its addresses.
func Withdraw(ctx context.Context, cluster API, j *journal.Journal, pods []inventory.Pod, listedAnyway func(inventory.Pod) bool) (marked []inventory.Pod) {
	ctx, cancel := context.WithTimeout(ctx, UnlistTimeout+time.Duration(len(pods))*unlistPerPod)
	defer cancel()
	errs := make([]error, len(pods))
	var wg sync.WaitGroup
	for i, pod := range pods {
		j.Write(journal.Reached{Pod: pod.UID(), State: api.Withdrawn})
		wg.Go(func() {
			if errs[i] = journal.Skipped("it is not known to the API server"); pod.Object != "" {
				open := podspec.IsGated(pod.Spec) && podspec.Condition(pod.Spec, podspec.Serving).Status != corev1.ConditionFalse
				var clearErr error
				if listedAnyway(pod) {
					clearErr = cluster.ClearAddresses(ctx, pod.Ref())
				}
				errs[i] = cmp.Or(cluster.MarkNotReady(ctx, pod.Ref(), open), clearErr)
			}
		})
	}
	wg.Wait()
	for i, pod := range pods {
		if errs[i] == nil {
			marked = append(marked, pod)
		} else {
			j.Step(pod.UID(), api.Withdraw, errs[i], "")
		}
	}
	Confirm(ctx, cluster, j, marked)
	return marked
}

// Failed reports whether the last attempt to withdraw p left it as it was.
func Failed(p journal.Pod) bool {
	result := p.Result(api.Withdraw)
	return result == api.Failed || result == api.Skipped
}

// Confirm waits until no EndpointSlice has the pods as serving, and notes for each
// whether it saw that.
func Confirm(ctx context.Context, cluster Endpoints, j *journal.Journal, pods []inventory.Pod) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for namespace, pods := range inventory.InAPI(pods) {
		wg.Go(func() {
			var uids []types.UID
			for _, pod := range pods {
				uids = append(uids, pod.Object)
			}
			remaining, err := cluster.AwaitUnlisted(ctx, namespace, uids)
			listed := sets.New(remaining...)
			for _, pod := range pods {
				if listed.Has(pod.Object) {
					j.Step(pod.UID(), api.Withdraw, journal.Unconfirmed(err), "")
				} else {
					j.Step(pod.UID(), api.Withdraw, nil, "off the ready list")
				}
			}
		})
	}
}
