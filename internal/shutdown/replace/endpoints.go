package replace

import (
	"cmp"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/kube"
)

// Endpoints has, by the UID of a pod's object, the Services that have it as serving.
type Endpoints map[types.UID][]Listing

// Listing is a pod in one Service.
type Listing struct {
	Service     string
	Terminating bool
	node        string
	// ready has the nodes on which the Service has a pod that serves, and is not leaving.
	ready map[string]bool
}

// Elsewhere reports whether the Service can do without the pod's node.
func (l Listing) Elsewhere() bool { return len(l.ready) > 1 || (len(l.ready) == 1 && !l.ready[l.node]) }

// ServicesOf names those that list the pod with that object, whether or not it serves.
func ServicesOf(list []discoveryv1.EndpointSlice, pod types.UID) (names []string) {
	for _, slice := range list {
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.TargetRef != nil && e.TargetRef.UID == pod }) {
			names = append(names, serviceOf(slice))
		}
	}
	return names
}

func serviceOf(slice discoveryv1.EndpointSlice) string {
	return cmp.Or(slice.Labels[discoveryv1.LabelServiceName], slice.Name)
}

// ServedElsewhere reports whether a Service has a ready endpoint that is not on the node of
// the pod with that object, whether or not that pod still serves.
func ServedElsewhere(list []discoveryv1.EndpointSlice, service string, pod types.UID) bool {
	l := Listing{ready: map[string]bool{}}
	listed := false
	for _, slice := range list {
		if serviceOf(slice) != service {
			continue
		}
		for _, e := range slice.Endpoints {
			if node := *cmp.Or(e.NodeName, new("")); e.TargetRef != nil && e.TargetRef.UID == pod {
				l.node, listed = node, true
			} else if kube.IsServing(e) && !*cmp.Or(e.Conditions.Terminating, new(false)) {
				l.ready[node] = true
			}
		}
	}
	return l.Elsewhere() || (!listed && len(l.ready) > 0)
}

// IndexEndpoints takes the slices of one namespace. It goes by "serving", since a Service
// with publishNotReadyAddresses has every pod as ready.
func IndexEndpoints(list []discoveryv1.EndpointSlice) Endpoints {
	index, ready := Endpoints{}, map[string]map[string]bool{}
	for _, slice := range list {
		service := serviceOf(slice)
		if ready[service] == nil {
			ready[service] = map[string]bool{}
		}
		for _, e := range slice.Endpoints {
			l := Listing{service, *cmp.Or(e.Conditions.Terminating, new(false)), *cmp.Or(e.NodeName, new("")), ready[service]}
			if !kube.IsServing(e) {
				continue
			}
			if !l.Terminating {
				ready[service][l.node] = true
			}
			// A dual-stack Service has a slice for each family.
			if e.TargetRef != nil && !slices.ContainsFunc(index[e.TargetRef.UID], func(other Listing) bool { return other.Service == service }) {
				index[e.TargetRef.UID] = append(index[e.TargetRef.UID], l)
			}
		}
	}
	return index
}
