package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

var serviceOutage = api.Rule{
	ID: graph.OutageFinding, Severity: api.Error,
	Summary: "A Service would have no endpoint for a time.",
	Detail: "All of its ready endpoints are on this node, and none of those pods can be replaced before it stops. A pod can be if it belongs to a Deployment that allows an extra pod, " +
		"another node has room for it, and the shutdown can wait until that pod is ready. The cluster's only API server counts as well, and so does a member of etcd that its quorum cannot spare.",
}

// findOutages surges the last pods of each Service. It names a Service that cannot be spared
// that way once, by the first of its pods.
func (t *trial) findOutages() {
	type key struct{ namespace, name string }
	settled := map[key]bool{}
	for _, p := range t.Pods {
		for _, name := range p.Move.Last() {
			if p.Surges = p.canSurge(); p.Surges && (p.startup < p.patience || podspec.IsSurged(p.Spec)) {
				settled[key{p.Spec.Namespace, name}] = true
			}
		}
	}
	for _, p := range t.Pods {
		var names []string
		for _, name := range p.Move.Last() {
			if k := (key{p.Spec.Namespace, name}); !settled[k] {
				names, settled[k] = append(names, name), true
			}
		}
		if len(names) > 0 {
			t.addOutage(p, names)
		}
	}
}

func (t *trial) addOutage(p *Pod, names []string) {
	services := "Service " + api.Some(names)
	message := fmt.Sprintf("%s would have no endpoint until this pod's replacement is ready, as %s.", services, p.why)
	remedy := "Run a second replica on another node. To accept the outage, annotate the pod or its template:\n" + silence(serviceOutage)
	if t.Presence != Whole {
		remedy = "Install winddown, or run a second replica on another node."
	}
	switch {
	case p.Fate != api.Moves:
		message = fmt.Sprintf("%s would have no endpoint until the node is back, as %s.", services, p.why)
	case p.why != "":
	case p.noSurge != "":
		message = fmt.Sprintf("%s would have only a terminating endpoint until this pod's replacement is ready, which many clients do not use. It cannot be surged, as %s.", services, p.noSurge)
	default:
		message = fmt.Sprintf("%s would have no endpoint for a time: this pod's replacement needs about %s to turn ready, and the node can wait only %s.",
			services, api.SecondsOf(p.startup), api.SecondsOf(p.patience))
		remedy = fmt.Sprintf("Give \"winddown reboot\" a longer --timeout, or set this in winddown's config:\nreboot-timeout: %.0fs", (2 * p.startup).Seconds())
	}
	t.add(serviceOutage, p, t.outlookOfOutage(p, names), message, remedy)
}

func (t *trial) outlookOfOutage(p *Pod, services []string) outlook {
	here, siblings := t.node.Name, t.siblingsOf(p.Spec)
	if p.Operator.Name != "" {
		siblings = t.peersOf(p.Spec)
	}
	returnsElsewhere := func(name string) bool {
		for node := range t.namespace(p.Spec.Namespace).services[name].nodes {
			if node != here && t.leavers[node].returns {
				return true
			}
		}
		return false
	}
	switch {
	case (p.cramped && t.anotherReturns(here)) || t.recovering(siblings, here) != nil || slices.ContainsFunc(services, returnsElsewhere):
		return passing
	case t.anotherIsAway(here) || p.finishes() || slices.ContainsFunc(siblings, func(m *member) bool { return !m.ready }):
		return mayPass
	default:
		return lasting
	}
}

// reportTime is how long a kubelet may take to correct its pods' status, once it reaches the API server again.
const reportTime = time.Minute

// doubtUnreadiness waits for pods that may well serve, though no Service or budget counts them.
// An outage of the API server leaves the pods of healthy nodes so.
func (t *trial) doubtUnreadiness() {
	for _, p := range t.Pods {
		if !podspec.OnlyLooksUnready(p.Spec) {
			continue
		}
		mayFormQuorum := podspec.Owner(p.Spec) == "StatefulSet" || len(t.namespace(p.Spec.Namespace).budgetsOf(p.Spec)) > 0
		if t.now.Sub(podspec.UnreadySince(p.Spec)) < reportTime || (mayFormQuorum && t.recovering(t.peersOf(p.Spec), t.node.Name) != nil) {
			t.await(podspec.Key(p.Spec) + ": It is marked as not ready only because its kubelet was not heard from, and may still be needed.")
		}
	}
}

// keepStatefulSetsApart has the members of a StatefulSet without a disruption budget go
// one node at a time, as its own rolling update does. They may well form a quorum.
func (t *trial) keepStatefulSetsApart() {
	for _, p := range t.Pods {
		if podspec.Owner(p.Spec) != "StatefulSet" || p.Move.DisruptionBudget != "" || !podspec.IsReady(p.Spec) || podspec.Ignores(p.Spec.Annotations, serviceOutage.ID) {
			continue
		}
		if m := t.recovering(t.siblingsOf(p.Spec), t.node.Name); m != nil {
			t.await(fmt.Sprintf("%s: Its StatefulSet has no disruption budget, so it waits until %s is back.", podspec.Key(p.Spec), m.name))
		}
	}
}
