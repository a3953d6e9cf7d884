package kube

import (
	"bytes"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
)

// NodeSettings has their values. Each is JSON.
type NodeSettings struct{ Config, Durations string }

// Publish puts s on the Node.
func (c *Client) Publish(ctx context.Context, s NodeSettings) error {
	var patch nodePatch
	patch.Metadata.Annotations = map[string]*string{api.SettingsAnnotation: &s.Config, api.DurationsAnnotation: &s.Durations}
	return c.call(ctx, func(ctx context.Context, a *connection) error { return a.patchNode(ctx, patch) })
}

// Receipt is evidence that the containers of some pods have stopped.
type Receipt struct {
	BootID string    `json:"bootID"`
	Time   time.Time `json:"time"`
	Pods   []string  `json:"pods"`
}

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

func (a *connection) patchNode(ctx context.Context, patch nodePatch) error {
	return a.nodes().Patch(ctx, a.node, types.MergePatchType, encode(patch))
}

// updateNode applies the patch that decide makes of the current Node, if it makes one.
func (c *Client) updateNode(ctx context.Context, decide func(*corev1.Node, *nodePatch) bool) error {
	return c.retry(ctx, func(ctx context.Context, a *connection) error {
		node, err := a.nodes().Get(ctx, a.node)
		var patch nodePatch
		if err != nil || !decide(node, &patch) {
			return err
		}
		patch.Metadata.ResourceVersion = node.ResourceVersion
		return a.patchNode(ctx, patch)
	})
}

// Cordon makes the node unschedulable, and in the same patch marks that as our doing. It is
// false if someone else's cordon is in place.
func (c *Client) Cordon(ctx context.Context) (ours bool, err error) {
	err = c.updateNode(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		now := new(time.Now().UTC().Format(time.RFC3339))
		ours, patch.Metadata.Annotations = !node.Spec.Unschedulable || cordonIsOurs(node), map[string]*string{api.ShutdownAnnotation: now}
		if !node.Spec.Unschedulable {
			patch.Spec.Unschedulable, patch.Metadata.Annotations[api.CordonAnnotation] = new(true), now
		}
		return !node.Spec.Unschedulable || node.Annotations[api.ShutdownAnnotation] == ""
	})
	return ours, err
}

// Exclude takes the node out of external load balancers, unless someone else has. Calico
// honours the label only with the value "true", so an annotation marks it as ours.
func (c *Client) Exclude(ctx context.Context) error {
	return c.updateNode(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		patch.Metadata.Labels = map[string]*string{corev1.LabelNodeExcludeBalancers: new("true")}
		patch.Metadata.Annotations = map[string]*string{api.ExcludedAnnotation: new("true")}
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		return !excluded
	})
}

// exclusionIsOurs also knows the value that a Node has if it went down under an earlier release.
func exclusionIsOurs(node *corev1.Node) bool {
	return node.Annotations[api.ExcludedAnnotation] != "" || node.Labels[corev1.LabelNodeExcludeBalancers] == manager
}

// cordonIsOurs also asks who set the field: after an uncordon and a new cordon
// by someone else, our annotation is still there.
func cordonIsOurs(node *corev1.Node) bool {
	return node.Annotations[api.CordonAnnotation] != "" && !slices.ContainsFunc(node.ManagedFields, func(f metav1.ManagedFieldsEntry) bool {
		return f.Manager != manager && f.FieldsV1 != nil && bytes.Contains(f.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
}

// Restore lifts our cordon and our labels, but nobody else's, and voids the receipt. A Node
// that is not found is an error, as its name may not be known yet.
func (c *Client) Restore(ctx context.Context) error {
	return c.updateNode(ctx, func(node *corev1.Node, patch *nodePatch) bool {
		if cordonIsOurs(node) {
			patch.Spec.Unschedulable = new(false)
		}
		patch.Metadata.Annotations = map[string]*string{}
		for _, mark := range shutdownMarks {
			patch.Metadata.Annotations[mark] = nil
		}
		patch.Metadata.Labels = map[string]*string{TurnLabel: nil} // a node that ran the API server could not yield it
		if exclusionIsOurs(node) {
			patch.Metadata.Labels[corev1.LabelNodeExcludeBalancers] = nil
		}
		return IsShuttingDown(node)
	})
}

// shutdownMarks are the annotations that a shutdown leaves on its Node until it is undone.
var shutdownMarks = []string{api.ShutdownAnnotation, api.CordonAnnotation, api.ExcludedAnnotation, api.ReceiptAnnotation}

// IsShuttingDown reports whether node has any mark of a shutdown that has not been undone.
func IsShuttingDown(node *corev1.Node) bool {
	return exclusionIsOurs(node) || slices.ContainsFunc(shutdownMarks, func(mark string) bool { return node.Annotations[mark] != "" })
}

// WriteReceipt puts r on the Node.
func (c *Client) WriteReceipt(ctx context.Context, r Receipt) error {
	var patch nodePatch
	patch.Metadata.Annotations = map[string]*string{api.ReceiptAnnotation: new(string(encode(r)))}
	return c.retry(ctx, func(ctx context.Context, a *connection) error { return a.patchNode(ctx, patch) })
}

// RenewLease does for a paused kubelet what keeps its node from being declared
// lost. It also finds out when a silent API server answers again.
func (c *Client) RenewLease(ctx context.Context) error {
	patch := map[string]map[string]metav1.MicroTime{"spec": {"renewTime": metav1.NowMicro()}}
	return c.attempt(ctx, callTimeout, func(ctx context.Context, a *connection) error {
		return a.leases(corev1.NamespaceNodeLease).Patch(ctx, a.node, types.MergePatchType, encode(patch))
	})
}

// NodeNotReady reports whether the Node is known to be not ready.
func (c *Client) NodeNotReady(ctx context.Context) (notReady bool) {
	_ = c.call(ctx, func(ctx context.Context, a *connection) error { // without an answer it is not known
		node, err := a.nodes().Get(ctx, a.node)
		notReady = err == nil && !IsReady(node)
		return err
	})
	return notReady
}

// KubeletVersion returns what the Node says, or nothing without an answer.
func (c *Client) KubeletVersion(ctx context.Context) (version string) {
	_ = c.call(ctx, func(ctx context.Context, a *connection) error {
		node, err := a.nodes().Get(ctx, a.node)
		version = node.Status.NodeInfo.KubeletVersion
		return err
	})
	return version
}

// IsReady reports whether node has that condition.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
