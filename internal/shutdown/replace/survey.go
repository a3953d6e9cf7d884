// Package replace moves pods before they stop. Deleting a pod's object stops nothing
// while the kubelet is paused, so an evicted pod can serve until its replacement is ready.
// Evictions also make nodes take turns, since the API server hands each disruption
// budget out atomically.
//
// It touches the objects of this node's pods, and reads those around them.
package replace

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// Reader is what this package reads of the cluster. See [kube.Client].
type Reader interface {
	OtherNodes(ctx context.Context) (kube.OtherNodes, error)
	Services(ctx context.Context, namespace string) ([]corev1.Service, error)
	EndpointSlices(ctx context.Context, namespace string) ([]discoveryv1.EndpointSlice, error)
	Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error)
	WhyOneCopy(ctx context.Context, pod *corev1.Pod) (string, error)
	ClaimIsLocal(ctx context.Context, namespace, name string) (bool, error)
}

// Survey decides how each pod leaves, by its UID in the runtime. It changes nothing.
// Without an API server, it returns no moves and that error.
func Survey(ctx context.Context, cluster Reader, pods []inventory.Pod, policy graph.Policy) (map[string]graph.Move, error) {
	moves := map[string]graph.Move{}
	others, othersErr := twice(ctx, func() (kube.OtherNodes, error) { return cluster.OtherNodes(ctx) })
	if errors.Is(othersErr, kube.ErrUnreachable) {
		return moves, othersErr
	}
	noMove := ""
	if othersErr == nil && !others.TakePods {
		noMove = graph.NoRoom
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for name, pods := range inventory.InAPI(pods) {
		wg.Go(func() {
			namespace, unseen := read(ctx, cluster, name)
			for _, pod := range pods {
				wg.Go(func() {
					around := namespace.Around(pod.Spec, pod.Object)
					around.Held = whyHeld(ctx, cluster, pod.Spec)
					if around.NoMove = noMove; noMove == "" && podspec.Owner(pod.Spec) == "ReplicaSet" && policy.Replace == api.ReplaceFirst {
						around.OneCopy = whyOneCopy(ctx, cluster, pod.Spec, unseen)
					}
					mu.Lock()
					defer mu.Unlock()
					moves[pod.UID()] = graph.Decide(pod.Spec, around, policy)
				})
			}
		})
	}
	wg.Wait()
	return moves, nil
}

// twice gives a busy API server a second chance, since one lost answer would cost pods
// their turns and their replacements.
func twice[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	answer, err := ask()
	if (errors.Is(err, kube.ErrSlow) || kube.IsPassing(err)) && clock.Sleep(ctx, pollInterval) {
		return ask()
	}
	return answer, err
}

// whyHeld asks about claims only for the pods that could be evicted.
func whyHeld(ctx context.Context, cluster Reader, pod *corev1.Pod) string {
	if owner := podspec.Owner(pod); owner != "ReplicaSet" && owner != "StatefulSet" {
		return ""
	}
	return podspec.WhyHeld(pod, func(claim string) (bool, error) { return cluster.ClaimIsLocal(ctx, pod.Namespace, claim) })
}

// whyOneCopy also rules a second copy out for a pod that could not see it turn ready.
func whyOneCopy(ctx context.Context, cluster Reader, pod *corev1.Pod, unseen error) string {
	why, err := twice(ctx, func() (string, error) { return cluster.WhyOneCopy(ctx, pod) })
	switch {
	case pod.Annotations[api.ReplaceAnnotation] == api.ReplaceFirst:
		return why
	case err != nil:
		return "it is not known whether two copies may run: " + err.Error()
	case unseen != nil:
		return "its Services are not known: " + unseen.Error()
	default:
		return why
	}
}

// Namespace has the objects of one that decide how its pods leave.
type Namespace struct {
	services     map[string]graph.Service
	endpoints    Endpoints
	Budgets      Budgets
	budgetsKnown bool
}

// NewNamespace indexes them.
func NewNamespace(services []corev1.Service, endpoints []discoveryv1.EndpointSlice, budgets []policyv1.PodDisruptionBudget) Namespace {
	n := Namespace{services: map[string]graph.Service{}, endpoints: IndexEndpoints(endpoints), Budgets: IndexBudgets(budgets), budgetsKnown: true}
	for i := range services {
		n.services[services[i].Name] = graph.ServiceOf(&services[i])
	}
	return n
}

// read leaves out what it cannot get, and returns the error for EndpointSlices.
func read(ctx context.Context, cluster Reader, name string) (Namespace, error) {
	var (
		services    []corev1.Service
		endpoints   []discoveryv1.EndpointSlice
		budgets     []policyv1.PodDisruptionBudget
		unseen, err error
		wg          sync.WaitGroup
	)
	wg.Go(func() {
		services, _ = twice(ctx, func() ([]corev1.Service, error) { return cluster.Services(ctx, name) })
	})
	wg.Go(func() {
		endpoints, unseen = twice(ctx, func() ([]discoveryv1.EndpointSlice, error) { return cluster.EndpointSlices(ctx, name) })
	})
	budgets, err = twice(ctx, func() ([]policyv1.PodDisruptionBudget, error) { return cluster.Budgets(ctx, name) })
	wg.Wait()
	n := NewNamespace(services, endpoints, budgets)
	n.budgetsKnown = err == nil
	return n, unseen
}

// Around returns the Services and the budget of the pod with that object.
func (n Namespace) Around(pod *corev1.Pod, object types.UID) (around graph.Surroundings) {
	for _, listing := range n.endpoints[object] {
		service := n.services[listing.Service]
		service.Name, service.Elsewhere = listing.Service, listing.Elsewhere()
		around.Services = append(around.Services, service)
	}
	if budget := n.Budgets.Of(pod); !podspec.IsReady(pod) { // no budget counts it as healthy
		return around
	} else if budget != nil {
		around.Budget = budget.Name
	} else if !n.budgetsKnown {
		around.Budget = graph.UnknownBudget
	}
	return around
}
