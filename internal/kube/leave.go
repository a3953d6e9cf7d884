package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// The calls in this file take a pod off a node whose kubelet is paused.

func withGrace(pod Ref, grace time.Duration) metav1.DeleteOptions {
	return metav1.DeleteOptions{GracePeriodSeconds: new(int64(grace / time.Second)), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
}

// DeleteWithGrace asks no disruption budget. The object stays until its grace period is
// cut to 0, which only a pod whose containers have all ended may have.
func (c *Client) DeleteWithGrace(ctx context.Context, pod Ref, grace time.Duration) error {
	return c.retry(ctx, func(ctx context.Context, a *connection) error {
		return unlessGone(a.pods(pod.Namespace).Delete(ctx, pod.Name, withGrace(pod, grace)))
	})
}

// Delete removes the object of a pod whose containers have all ended.
func (c *Client) Delete(ctx context.Context, pod Ref) error { return c.DeleteWithGrace(ctx, pod, 0) }

// ClearAddresses takes a pod out of the Services that list pods that are not ready,
// until a kubelet says otherwise.
func (c *Client) ClearAddresses(ctx context.Context, pod Ref) error {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "status": {"podIP": null, "podIPs": null}}`, pod.UID)
	return c.retry(ctx, func(ctx context.Context, a *connection) error {
		return unlessGone(a.pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, "status"))
	})
}

// MarkStopped has a stopped pod that keeps its object no longer show as running. Its
// containers show as waiting only if they will start again: the kubelet goes by that
// state where the runtime has no record.
func (c *Client) MarkStopped(ctx context.Context, ref Ref, pod *corev1.Pod) error {
	stopped := func(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
		statuses = slices.Clone(statuses)
		for i, s := range statuses {
			if s.State.Running == nil {
				continue
			}
			statuses[i].Ready, statuses[i].Started = false, new(false)
			if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
				statuses[i].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: podspec.NodeShutdown, Message: shutdownMessage}}
			}
		}
		return statuses
	}
	return c.patchStatus(ctx, ref, "", corev1.PodStatus{
		Conditions:        conditions(Condition{Type: corev1.ContainersReady, Reason: podspec.NodeShutdown, Message: shutdownMessage}),
		ContainerStatuses: stopped(pod.Status.ContainerStatuses), InitContainerStatuses: stopped(pod.Status.InitContainerStatuses),
	})
}
