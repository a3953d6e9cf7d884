package cluster

import (
	"context"
	"time"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/nodespec"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
)

// Marks are what a shutdown leaves on its Node.
type Marks struct{ client *kube.Client }

// nodePatch is a merge patch. A nil annotation is removed, and a resource
// version makes the patch fail if the Node has changed since.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations"`
		Labels          map[string]*string `json:"labels,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec"`
}

func (patch nodePatch) apply(ctx context.Context, a kube.API) error {
	_, err := a.Core.Nodes().Patch(ctx, a.Node, types.MergePatchType, kube.Encode(patch), kube.AsWinddown)
	return err
}

// Annotate sets annotations, and removes those that are nil.
func (m Marks) Annotate(ctx context.Context, annotations map[string]*string) error {
	var patch nodePatch
	patch.Metadata.Annotations = annotations
	return m.client.Retry(ctx, patch.apply)
}

// update applies the patch that decide makes of the current Node, if it makes one.
func (m Marks) update(ctx context.Context, decide func(*corev1.Node, *nodePatch) bool) error {
	return m.client.Retry(ctx, func(ctx context.Context, a kube.API) error {
		node, err := a.Core.Nodes().Get(ctx, a.Node, metav1.GetOptions{})
		var patch nodePatch
		if err != nil || !decide(node, &patch) {
			return err
		}
		patch.Metadata.ResourceVersion = node.ResourceVersion
		return patch.apply(ctx, a)
	})
}

// Cordon makes the node unschedulable, and in the same patch marks that as our doing. It is
// false if someone else's cordon is in place.
func (m Marks) Cordon(ctx context.Context) (ours bool, err error) {
	err = m.update(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		now := new(time.Now().UTC().Format(time.RFC3339))
		ours, patch.Metadata.Annotations = !node.Spec.Unschedulable || nodespec.CordonIsOurs(node), map[string]*string{api.ShutdownAnnotation: now}
		if !node.Spec.Unschedulable {
			patch.Spec.Unschedulable, patch.Metadata.Annotations[api.CordonAnnotation] = new(true), now
		}
		return !node.Spec.Unschedulable || node.Annotations[api.ShutdownAnnotation] == ""
	})
	return ours, err
}

// Exclude takes the node out of external load balancers, unless someone else has. Calico
// honours the label only with the value "true", so an annotation marks it as ours.
func (m Marks) Exclude(ctx context.Context) error {
	return m.update(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		patch.Metadata.Labels = map[string]*string{corev1.LabelNodeExcludeBalancers: new("true")}
		patch.Metadata.Annotations = map[string]*string{api.ExcludedAnnotation: new("true")}
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		return !excluded
	})
}

// Restore lifts our cordon and our labels, but nobody else's, voids the receipt and withdraws
// the request for a turn. A Node that is not found is an error, as its name may not be known yet.
func (m Marks) Restore(ctx context.Context) error {
	return m.update(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		if nodespec.CordonIsOurs(node) {
			patch.Spec.Unschedulable = new(false)
		}
		patch.Metadata.Annotations = map[string]*string{api.RequestAnnotation: nil}
		for _, mark := range nodespec.ShutdownMarks {
			patch.Metadata.Annotations[mark] = nil
		}
		if nodespec.ExclusionIsOurs(node) {
			patch.Metadata.Labels = map[string]*string{corev1.LabelNodeExcludeBalancers: nil}
		}
		return nodespec.IsShuttingDown(node) || node.Annotations[api.RequestAnnotation] != ""
	})
}

// WriteReceipt puts r on the Node.
func (m Marks) WriteReceipt(ctx context.Context, r nodespec.Receipt) error {
	return m.Annotate(ctx, map[string]*string{api.ReceiptAnnotation: new(string(kube.Encode(r)))})
}

// WriteReport puts text on the Node, unless it is there already or keep wants what is there.
func (m Marks) WriteReport(ctx context.Context, text string, keep func(present string) bool) error {
	return m.update(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		present := node.Annotations[api.ReportAnnotation]
		patch.Metadata.Annotations = map[string]*string{api.ReportAnnotation: &text}
		return present != text && !keep(present)
	})
}

// RenewLease does for a paused kubelet what keeps its node from being declared
// lost. It also finds out when a silent API server answers again.
func (m Marks) RenewLease(ctx context.Context) error {
	patch := map[string]map[string]metav1.MicroTime{"spec": {"renewTime": metav1.NowMicro()}}
	return m.client.Probe(ctx, func(ctx context.Context, a kube.API) error {
		_, err := a.Coordination.Leases(corev1.NamespaceNodeLease).Patch(ctx, a.Node, types.MergePatchType, kube.Encode(patch), kube.AsWinddown)
		return err
	})
}
