package policy

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// AutoscalerStatus is the ConfigMap in kube-system that the cluster autoscaler keeps while it runs.
const AutoscalerStatus = "cluster-autoscaler-status"

// newNodeTime is a guess at how long an autoscaler takes to add a node.
const newNodeTime = 2 * time.Minute

var needsNewNode = api.Rule{
	ID: "needs-new-node", Severity: api.Warning,
	Summary: "A Service's last pod fits on no other node, and an autoscaler is expected to add one.",
	Detail: "The node is Karpenter's, or the cluster autoscaler runs. winddown starts the replacement, and waits for it for up to five minutes. It cannot see the autoscaler's limits. " +
		"If no node comes, `winddown reboot` is called off, and a plain reboot interrupts the Service.",
}

// IsAutoscaled reports whether another node like node may be added for a pod that fits on none.
func IsAutoscaled(snapshot Snapshot, node *corev1.Node) bool {
	return node.Labels["karpenter.sh/nodepool"] != "" || snapshot.HasAutoscaler()
}

// autoscalerHelps is true only for a pod that is surged. Any other loses nothing by staying.
func (t *trial) autoscalerHelps(p *Pod, request schedule.Request) bool {
	return p.Move.Eviction == graph.EvictFirst && len(p.Move.Last()) > 0 && (podspec.IsSurged(p.Spec) || t.whyNoSurge(p.Spec) == "") &&
		IsAutoscaled(t.snapshot, t.node) && t.departure.FitsNewNode(request)
}

func (t *trial) awaitsNewNode(m *member) bool {
	return m.stuck == podspec.Unschedulable && t.now.Sub(m.since) < recoveryTime
}

func (t *trial) findNewNodes() {
	for _, p := range t.Pods {
		if p.needsNode {
			t.warn(needsNewNode, p, fmt.Sprintf("Its replacement fits on no other node, so Service %s depends on an autoscaler adding one.", api.Some(p.Move.Last())),
				"Make sure that the autoscaler is below its limits, or use \"winddown reboot\", which is called off if no node comes.")
		}
	}
}
