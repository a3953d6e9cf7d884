// Package traffic takes pods out of their Services before they stop.
//
// It touches those pods' conditions, and reads their Services.
package traffic

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// UnlistTimeout is how long Services' endpoints get to follow, plus unlistPerPod for
// each pod: their controller makes 20 calls a second, and several for a Service.
const (
	UnlistTimeout = 5 * time.Second
	unlistPerPod  = 100 * time.Millisecond
)

// Endpoints shows when a withdrawal has taken effect. See package cluster.
type Endpoints interface {
	AwaitUnlisted(ctx context.Context, pod *corev1.Pod, object types.UID) error
}

// API is what this package asks of the API server.
type API interface {
	Endpoints
	ServicesOf(ctx context.Context, pod *corev1.Pod) ([]*corev1.Service, error)
	ServedElsewhere(ctx context.Context, namespace, service string) (bool, error)
	ClearAddresses(ctx context.Context, pod kube.Ref) error
	MarkNotReady(ctx context.Context, pod kube.Ref, closeGate bool) error
}

// Idle has the pods that are known to take no traffic from a Service.
type Idle map[types.UID]bool

// FindIdle changes nothing. Where it cannot read Services, it goes by readiness.
func FindIdle(ctx context.Context, cluster API, pods []inventory.Pod) Idle {
	idle := Idle{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, pod := range inventory.InAPI(pods) {
		wg.Go(func() {
			services, err := cluster.ServicesOf(ctx, pod.Spec)
			mu.Lock()
			defer mu.Unlock()
			idle[pod.Object] = len(services) == 0 && (err == nil || !podspec.IsReady(pod.Spec))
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
// Service has them as ready. The kubelet has to be paused for that to last.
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

// Confirm waits until no Service has the pods as ready, and notes for each
// whether it saw that.
func Confirm(ctx context.Context, cluster Endpoints, j *journal.Journal, pods []inventory.Pod) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, pod := range inventory.InAPI(pods) {
		wg.Go(func() {
			if err := cluster.AwaitUnlisted(ctx, pod.Spec, pod.Object); err != nil {
				j.Step(pod.UID(), api.Withdraw, journal.Unconfirmed(err), "")
			} else {
				j.Step(pod.UID(), api.Withdraw, nil, "off the ready list")
			}
		})
	}
}
