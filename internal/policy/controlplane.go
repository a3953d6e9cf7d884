package policy

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// findAPIServerOutage goes by the endpoints of the Service kubernetes, which name no pod or
// node. The server may be a pod, or a process with one of the node's addresses.
func (t *trial) findAPIServerOutage() {
	addresses := t.apiServers()
	if len(addresses) != 1 {
		return
	}
	var server *Pod
	remedy := "Run more control plane nodes. To accept the outage, annotate the Node:\n" + silence(serviceOutage)
	if i := slices.IndexFunc(t.Pods, func(p *Pod) bool { return graph.ClassOf(p.Spec) == graph.APIServer && podspec.IsReady(p.Spec) }); i >= 0 {
		server = t.Pods[i]
	} else if !slices.ContainsFunc(t.node.Status.Addresses, func(a corev1.NodeAddress) bool { return slices.Contains(addresses[0], a.Address) }) {
		return
	}
	o := lasting
	if t.HasOnlyAPIServer = true; t.anotherIsAway(t.node.Name) {
		o = mayPass
	}
	t.add(serviceOutage, server, o, "Service kubernetes would have no endpoint until the node is back, as this is the cluster's only API server.", remedy)
}

// apiServers returns the addresses of each.
func (view *View) apiServers() [][]string {
	if view.servers != nil {
		return view.servers
	}
	view.servers = [][]string{}
	for _, slice := range view.snapshot.EndpointSlices(metav1.NamespaceDefault) {
		if slice.Labels[discoveryv1.LabelServiceName] != "kubernetes" {
			continue
		}
		for _, e := range slice.Endpoints {
			view.servers = append(view.servers, e.Addresses)
		}
	}
	return view.servers
}

// etcdRole is on the nodes of k3s and RKE that run etcd, which need not have a pod there.
const etcdRole = "node-role.kubernetes.io/etcd"

func isEtcdMember(pod *corev1.Pod) bool {
	return podspec.IsStatic(pod) && graph.ClassOf(pod) == graph.Etcd
}

// findQuorumLoss guards etcd, whose static pods no disruption budget can hold back. A
// single member is left to findAPIServerOutage.
func (t *trial) findQuorumLoss() {
	var own *Pod
	if i := slices.IndexFunc(t.Pods, func(p *Pod) bool { return isEtcdMember(p.Spec) }); i >= 0 {
		own = t.Pods[i]
	} else if t.node.Labels[etcdRole] != "true" {
		return
	}
	members, here, left := t.etcdMembers(own), t.node.Name, 0
	for _, m := range members {
		left += one(m.node != here && t.isHealthy(m))
	}
	isUp := slices.ContainsFunc(members, func(m *member) bool { return m.node == here && m.ready })
	if len(members) == 1 || !isUp || left > len(members)/2 {
		return
	}
	message := fmt.Sprintf("Service kubernetes would fail until the node is back, as etcd would be left with %d of its %d members, which is no quorum.", left, len(members))
	o, remedy := mayPass, "Wait until the other members are back."
	if len(members) == 2 {
		o, remedy = lasting, "Run a third member."
	} else if t.recovering(members, here) != nil {
		o = passing
	}
	t.add(serviceOutage, own, o, message, remedy)
}

func (t *trial) etcdMembers(own *Pod) (members []*member) {
	pods := map[string]*member{}
	if own != nil {
		for _, pod := range t.snapshot.PodsIn(own.Spec.Namespace) {
			if isEtcdMember(pod) {
				pods[pod.Spec.NodeName] = memberOf(pod)
			}
		}
	}
	for name, node := range t.nodes {
		m := pods[name]
		if m == nil && node.Labels[etcdRole] != "true" {
			continue
		} else if m == nil {
			m = &member{node: name, ready: true, comesBack: true}
		}
		if !nodespec.IsReady(node) {
			m.ready, m.since = false, nodespec.ReadyCondition(node).LastTransitionTime.Time
		}
		members = append(members, m)
	}
	return members
}
