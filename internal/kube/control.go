package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// The calls in this file are the controller's, and need its role.

// Lead calls lead for as long as this process holds the Lease, and stands for it
// again if it is lost, until ctx ends.
func (c *Client) Lead(ctx context.Context, namespace, name, identity string, lead func(context.Context)) error {
	a, err := c.connect()
	for err == nil && ctx.Err() == nil {
		terms := make(chan context.Context, 1)
		var elector *leaderelection.LeaderElector
		elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Client: a.coordination, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			},
			LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { terms <- term }, OnStoppedLeading: func() {}},
		})
		if err == nil {
			over := make(chan struct{})
			go func() {
				defer close(over)
				elector.Run(ctx)
			}()
			select {
			case term := <-terms:
				lead(term)
			case <-over:
			}
			<-over
		}
	}
	return err
}

// Node returns a Node as it is now, and not as a watch last saw it.
func (c *Client) Node(ctx context.Context, name string) (digest *NodeDigest, err error) {
	err = c.call(ctx, func(ctx context.Context, a *api) error {
		node, err := a.core.Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			digest = DigestNode(node)
		}
		return err
	})
	return digest, err
}

// Pod returns a pod as it is now.
func (c *Client) Pod(ctx context.Context, namespace, name string) (pod *corev1.Pod, err error) {
	err = c.call(ctx, func(ctx context.Context, a *api) error {
		pod, err = a.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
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
	return c.call(ctx, func(ctx context.Context, a *api) error {
		node, err := a.core.Nodes().Get(ctx, seen.Name, metav1.GetOptions{})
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
		_, err = a.core.Nodes().Patch(ctx, seen.Name, types.MergePatchType, encode(patch), metav1.PatchOptions{FieldManager: manager})
		return err
	})
}
