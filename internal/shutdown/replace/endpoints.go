package replace

import (
	"cmp"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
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

// IndexEndpoints takes the slices of one namespace. It goes by "serving", since a Service
// with publishNotReadyAddresses has every pod as ready.
func IndexEndpoints(list []discoveryv1.EndpointSlice) Endpoints {
	index, ready := Endpoints{}, map[string]map[string]bool{}
	for _, slice := range list {
		service := cmp.Or(slice.Labels[discoveryv1.LabelServiceName], slice.Name)
		if ready[service] == nil {
			ready[service] = map[string]bool{}
		}
		for _, e := range slice.Endpoints {
			l := Listing{service, *cmp.Or(e.Conditions.Terminating, new(false)), *cmp.Or(e.NodeName, new("")), ready[service]}
			if !*cmp.Or(e.Conditions.Serving, e.Conditions.Ready, new(true)) {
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
