package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// The calls in this file are the controller's, and need its role.

// Node returns a Node as it is now, and not as a watch last saw it.
func (c *Client) Node(ctx context.Context, name string) (digest *NodeDigest, err error) {
	err = c.call(ctx, func(ctx context.Context, a *connection) error {
		node, err := a.nodes().Get(ctx, name)
		if err == nil {
			digest = DigestNode(node)
		}
		return err
	})
	return digest, err
}

// Pod returns a pod as it is now.
func (c *Client) Pod(ctx context.Context, namespace, name string) (pod *corev1.Pod, err error) {
	err = c.call(ctx, func(ctx context.Context, a *connection) error {
		pod, err = a.pods(namespace).Get(ctx, name)
		return err
	})
	return pod, err
}

// Abandon ends a pod whose kubelet will not. A Job counts only a pod that has ended.
func (c *Client) Abandon(ctx context.Context, pod Ref, why string) error {
	disrupted := Condition{Type: corev1.DisruptionTarget, Holds: true, Reason: podspec.NodeShutdown, Message: why}
	return c.patchStatus(ctx, pod, "", corev1.PodStatus{Phase: corev1.PodFailed, Conditions: conditions(disrupted)})
}

// SetOutOfService adds or removes winddown's taint, unless the Node has changed
// since it was seen.
func (c *Client) SetOutOfService(ctx context.Context, seen *NodeDigest, tainted bool) error {
	return c.call(ctx, func(ctx context.Context, a *connection) error {
		node, err := a.nodes().Get(ctx, seen.Name)
		if err != nil {
			return err
		}
		ours := corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: taintValue, Effect: corev1.TaintEffectNoExecute}
		var patch struct {
			Metadata struct {
				ResourceVersion string `json:"resourceVersion"`
			} `json:"metadata"`
			Spec struct {
				Taints []corev1.Taint `json:"taints"`
			} `json:"spec"`
		}
		patch.Metadata.ResourceVersion = seen.ResourceVersion
		patch.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == ours.Key && t.Value == ours.Value })
		if tainted {
			patch.Spec.Taints = append(patch.Spec.Taints, ours)
		}
		return a.nodes().Patch(ctx, seen.Name, types.MergePatchType, encode(patch))
	})
}
