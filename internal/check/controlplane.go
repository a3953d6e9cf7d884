package check

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// findAPIServerOutage goes by the number of endpoints, since those of this Service name no pod or node.
func (r *reboot) findAPIServerOutage(ctx context.Context) {
	i := slices.IndexFunc(r.pods, func(p *pod) bool { return graph.ClassOf(p.Spec) == graph.APIServer && podspec.IsReady(p.Spec) })
	if i < 0 {
		return
	}
	list, err := r.EndpointSlices(ctx, "default")
	r.note(err)
	if slices.ContainsFunc(list, func(s discoveryv1.EndpointSlice) bool {
		return s.Labels[discoveryv1.LabelServiceName] == "kubernetes" && len(s.Endpoints) == 1
	}) {
		r.add(serviceOutage, r.pods[i], r.anotherIsAway(), "Service kubernetes would have no endpoint until the node is back, as this is the cluster's only API server.",
			"Run more control plane nodes. To accept the outage, put this annotation into the pod's manifest:\n"+silence(serviceOutage))
	}
}

// etcdRole is on the nodes of k3s and RKE that run etcd, which need not have a pod there.
const etcdRole = "node-role.kubernetes.io/etcd"

func isEtcdMember(pod *corev1.Pod) bool {
	return podspec.IsStatic(pod) && graph.ClassOf(pod) == graph.Etcd
}

// findQuorumLoss guards etcd, whose static pods no disruption budget can hold back. A
// single member is left to findAPIServerOutage.
func (r *reboot) findQuorumLoss(ctx context.Context) {
	var own *pod
	if i := slices.IndexFunc(r.pods, func(p *pod) bool { return isEtcdMember(p.Spec) }); i >= 0 {
		own = r.pods[i]
	} else if r.node.Labels[etcdRole] != "true" {
		return
	}
	members, left := r.etcdMembers(ctx, own), 0
	for node, up := range members {
		left += one(up && node != r.node.Name)
	}
	if len(members) == 1 || !members[r.node.Name] || left > len(members)/2 {
		return
	}
	message := fmt.Sprintf("Service kubernetes would fail until the node is back, as etcd would be left with %d of its %d members, which is no quorum.", left, len(members))
	remedy := "Wait until the other members are back."
	if len(members) == 2 {
		remedy = "Run a third member."
	}
	r.add(serviceOutage, own, len(members) > 2, message, remedy)
}

// etcdMembers says of each node with a member whether that is up, and stays so.
func (r *reboot) etcdMembers(ctx context.Context, own *pod) map[string]bool {
	ready := map[string]bool{}
	if own != nil {
		pods, err := r.PodsIn(ctx, own.Spec.Namespace)
		r.note(err)
		for i := range pods {
			if pod := &pods[i]; isEtcdMember(pod) {
				ready[pod.Spec.NodeName] = podspec.IsReady(pod)
			}
		}
	}
	members := map[string]bool{}
	for _, node := range r.nodes {
		if podIsReady, hasPod := ready[node.Name]; hasPod || node.Labels[etcdRole] == "true" {
			members[node.Name] = (podIsReady || !hasPod) && kube.IsReady(node) && !r.leaving[node.Name]
		}
	}
	return members
}
