package policy

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/winddown-dev/winddown/internal/labelindex"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// namespace indexes the objects that decide how its pods leave.
type namespace struct {
	services map[string]*service
	// listings has, by pod, the Services that have it as serving.
	listings map[types.UID][]*service
	budgets  labelindex.Selectors[*policyv1.PodDisruptionBudget]
	// members is nil until a verdict depends on other nodes' pods.
	members *members
}

// service has the nodes on which a pod serves it, and is not terminating.
type service struct {
	graph.Service
	nodes map[string]bool
	// pinsRevision means that it selects pods by the label that a surge removes.
	pinsRevision bool
	// selects has the values of its selector.
	selects []string
}

// members has a namespace's pods that have not finished.
type members struct {
	byWorkload map[string][]*member
	byBudget   map[*policyv1.PodDisruptionBudget][]*member
}

func (view *View) namespace(name string) *namespace {
	if n := view.namespaces[name]; n != nil {
		return n
	}
	n := &namespace{services: map[string]*service{}, listings: map[types.UID][]*service{}, budgets: labelindex.Selectors[*policyv1.PodDisruptionBudget]{}}
	for _, s := range view.snapshot.Services(name) {
		n.services[s.Name] = &service{graph.ServiceOf(s), map[string]bool{}, pinsRevision(s), slices.Collect(maps.Values(s.Spec.Selector))}
	}
	for _, slice := range view.snapshot.EndpointSlices(name) {
		n.addEndpoints(cmp.Or(slice.Labels[discoveryv1.LabelServiceName], slice.Name), slice.Endpoints)
	}
	for _, b := range view.snapshot.Budgets(name) {
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil { // the API server ignores any other too
			n.budgets.Add(name, selector, b)
		}
	}
	view.namespaces[name] = n
	return n
}

// addEndpoints goes by "serving", since a Service with publishNotReadyAddresses has every pod as ready.
func (n *namespace) addEndpoints(name string, endpoints []discoveryv1.Endpoint) {
	s := n.services[name]
	if s == nil {
		s = &service{Service: graph.Service{Name: name}, nodes: map[string]bool{}}
		n.services[name] = s
	}
	for _, e := range endpoints {
		if !ptr.Deref(cmp.Or(e.Conditions.Serving, e.Conditions.Ready), true) {
			continue
		}
		if !ptr.Deref(e.Conditions.Terminating, false) {
			s.nodes[ptr.Deref(e.NodeName, "")] = true
		}
		// A dual-stack Service has a slice for each family.
		if e.TargetRef != nil && !slices.Contains(n.listings[e.TargetRef.UID], s) {
			n.listings[e.TargetRef.UID] = append(n.listings[e.TargetRef.UID], s)
		}
	}
}

// budgetsOf returns those that select pod, by name.
func (n *namespace) budgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	return slices.SortedFunc(n.budgets.Selecting(pod.Namespace, pod.Labels), func(a, b *policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
}

// servicesOf returns those that have pod as serving.
func (view *View) servicesOf(pod *corev1.Pod) (services []graph.Service) {
	for _, s := range view.namespace(pod.Namespace).listings[pod.UID] {
		listed := s.Service
		listed.Elsewhere = view.servesElsewhere(s, pod.Spec.NodeName)
		services = append(services, listed)
	}
	slices.SortFunc(services, func(a, b graph.Service) int { return cmp.Compare(a.Name, b.Name) })
	return services
}

func (view *View) servesElsewhere(s *service, here string) bool {
	for node := range s.nodes {
		if node != here && !view.leavers[node].down {
			return true
		}
	}
	return false
}

func (view *View) membersOf(name string) *members {
	n := view.namespace(name)
	if n.members != nil {
		return n.members
	}
	n.members = &members{map[string][]*member{}, map[*policyv1.PodDisruptionBudget][]*member{}}
	for _, pod := range view.snapshot.PodsIn(name) {
		if podspec.IsFinished(pod) {
			continue
		}
		member, workload := memberOf(pod), podspec.Workload(pod)
		n.members.byWorkload[workload] = append(n.members.byWorkload[workload], member)
		for budget := range n.budgets.Selecting(name, pod.Labels) {
			n.members.byBudget[budget] = append(n.members.byBudget[budget], member)
		}
	}
	return n.members
}

// siblingsOf returns the pods of pod's workload, itself included.
func (view *View) siblingsOf(pod *corev1.Pod) []*member {
	return view.membersOf(pod.Namespace).byWorkload[podspec.Workload(pod)]
}
