// Package replace moves pods before they stop. Deleting a pod's object stops nothing
// while the kubelet is paused, so an evicted pod can serve until its replacement is ready.
// Evictions also make nodes take turns, since the API server hands each disruption
// budget out atomically.
//
// It touches the objects of this node's pods, and reads those around them.
package replace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/labelindex"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// Reader is what this package reads of the cluster. See [kube.Client].
type Reader interface {
	OtherNodes(ctx context.Context) (kube.OtherNodes, error)
	Services(ctx context.Context, namespace string) ([]corev1.Service, error)
	EndpointSlices(ctx context.Context, namespace string) ([]discoveryv1.EndpointSlice, error)
	ServedElsewhere(ctx context.Context, namespace, service string) (bool, error)
	Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error)
	WhyOneCopy(ctx context.Context, pod *corev1.Pod) (string, error)
	ClaimIsLocal(ctx context.Context, namespace, name string) (bool, error)
}

// Survey decides how each pod leaves, by its UID in the runtime. It changes nothing.
// It returns the first read that failed, and the moves that follow from the others. Without
// an API server there are none.
func Survey(ctx context.Context, cluster Reader, pods []inventory.Pod, policy graph.Policy) (map[string]graph.Move, error) {
	s := &survey{cluster: cluster, policy: policy, moves: map[string]graph.Move{}}
	others, err := ask(ctx, s, func() (kube.OtherNodes, error) { return cluster.OtherNodes(ctx) })
	if errors.Is(err, kube.ErrUnreachable) {
		return s.moves, err
	} else if err == nil && !others.TakePods {
		s.noMove = graph.NoRoom
	}
	var wg sync.WaitGroup
	for name, pods := range inventory.InAPI(pods) {
		wg.Go(func() {
			namespace, unseen := s.read(ctx, name)
			for _, pod := range pods {
				wg.Go(func() { s.decide(ctx, pod, namespace, unseen) })
			}
		})
	}
	wg.Wait()
	return s.moves, s.unread
}

type survey struct {
	cluster Reader
	policy  graph.Policy
	noMove  string

	mu     sync.Mutex
	moves  map[string]graph.Move
	unread error
}

func (s *survey) decide(ctx context.Context, pod inventory.Pod, namespace Namespace, unseen error) {
	around, owner := namespace.Around(pod.Spec, pod.Object), podspec.Owner(pod.Spec)
	if errors.Is(unseen, kube.ErrNoRole) {
		around.Services, unseen = s.servicesByEndpoints(ctx, pod.Spec, namespace)
	}
	if owner == "ReplicaSet" || owner == "StatefulSet" { // no other pod is deleted for good
		around.Held = podspec.WhyHeld(pod.Spec, func(claim string) (bool, error) {
			return ask(ctx, s, func() (bool, error) { return s.cluster.ClaimIsLocal(ctx, pod.Spec.Namespace, claim) })
		})
	}
	if around.NoMove = s.noMove; s.noMove == "" && owner == "ReplicaSet" && s.policy.Replace == api.ReplaceFirst {
		around.OneCopy, around.Unvetted = s.whyOneCopy(ctx, pod.Spec, unseen)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moves[pod.UID()] = graph.Decide(pod.Spec, around, s.policy)
}

// ask gives a busy API server a second chance, since one lost answer would cost pods
// their turns and their replacements.
func ask[T any](ctx context.Context, s *survey, question func() (T, error)) (T, error) {
	answer, err := question()
	if (errors.Is(err, kube.ErrSlow) || kube.IsPassing(err)) && clock.Sleep(ctx, pollInterval) {
		answer, err = question()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !kube.IsGone(err) {
		s.unread = cmp.Or(s.unread, err)
	}
	return answer, err
}

// servicesByEndpoints needs no more than the kubelet's rights. It leaves out a Service whose
// Endpoints it cannot get, and returns that error.
func (s *survey) servicesByEndpoints(ctx context.Context, pod *corev1.Pod, namespace Namespace) (services []graph.Service, unseen error) {
	if !podspec.IsReady(pod) {
		return nil, nil
	}
	for _, name := range slices.Sorted(namespace.selectors.Selecting(pod.Namespace, pod.Labels)) {
		service := namespace.services[name]
		var err error
		if service.Elsewhere, err = ask(ctx, s, func() (bool, error) { return s.cluster.ServedElsewhere(ctx, pod.Namespace, name) }); err == nil {
			services = append(services, service)
		}
		unseen = cmp.Or(unseen, err)
	}
	return services, unseen
}

// whyOneCopy also rules a second copy out for a pod that could not see it turn ready.
func (s *survey) whyOneCopy(ctx context.Context, pod *corev1.Pod, unseen error) (why string, unvetted bool) {
	why, err := ask(ctx, s, func() (string, error) { return s.cluster.WhyOneCopy(ctx, pod) })
	switch {
	case pod.Annotations[api.ReplaceAnnotation] == api.ReplaceFirst:
		return why, false
	case err != nil:
		return "it is not known whether two copies may run: " + err.Error(), errors.Is(err, kube.ErrNoRole)
	case unseen != nil:
		return "its Services are not known: " + unseen.Error(), false
	default:
		return why, false
	}
}

// Namespace has the objects of one that decide how its pods leave.
type Namespace struct {
	services     map[string]graph.Service
	selectors    labelindex.Selectors[string] // of the Services, by name
	endpoints    Endpoints
	Budgets      Budgets
	budgetsKnown bool
}

// NewNamespace indexes them.
func NewNamespace(services []corev1.Service, endpoints []discoveryv1.EndpointSlice, budgets []policyv1.PodDisruptionBudget) Namespace {
	n := Namespace{
		services: map[string]graph.Service{}, selectors: labelindex.Selectors[string]{},
		endpoints: IndexEndpoints(endpoints), Budgets: IndexBudgets(budgets), budgetsKnown: true,
	}
	for i, service := range services {
		if n.services[service.Name] = graph.ServiceOf(&services[i]); len(service.Spec.Selector) > 0 {
			n.selectors.Add(service.Namespace, labels.SelectorFromValidatedSet(service.Spec.Selector), service.Name)
		}
	}
	return n
}

// read leaves out what it cannot get, and returns the error for EndpointSlices.
func (s *survey) read(ctx context.Context, name string) (Namespace, error) {
	var (
		services    []corev1.Service
		endpoints   []discoveryv1.EndpointSlice
		budgets     []policyv1.PodDisruptionBudget
		unseen, err error
		wg          sync.WaitGroup
	)
	wg.Go(func() {
		services, _ = ask(ctx, s, func() ([]corev1.Service, error) { return s.cluster.Services(ctx, name) })
	})
	wg.Go(func() {
		endpoints, unseen = ask(ctx, s, func() ([]discoveryv1.EndpointSlice, error) { return s.cluster.EndpointSlices(ctx, name) })
	})
	budgets, err = ask(ctx, s, func() ([]policyv1.PodDisruptionBudget, error) { return s.cluster.Budgets(ctx, name) })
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
