package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/nodespec"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/podspec"
)

const shutdownMessage = "winddown is shutting the node down."

// Pods takes pods off a node whose kubelet is paused.
type Pods struct{ client *kube.Client }

// DeleteWithGrace asks no disruption budget. The object stays until its grace period is
// cut to 0, which only a pod whose containers have all ended may have.
func (p Pods) DeleteWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration) error {
	return p.client.Retry(ctx, func(ctx context.Context, a kube.API) error {
		return kube.UnlessGone(a.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, kube.WithGrace(pod, grace)))
	})
}

// Delete removes the object of a pod whose containers have all ended.
func (p Pods) Delete(ctx context.Context, pod kube.Ref) error { return p.DeleteWithGrace(ctx, pod, 0) }

// ClearAddresses takes a pod out of the Services that list pods that are not ready,
// until a kubelet says otherwise.
func (p Pods) ClearAddresses(ctx context.Context, pod kube.Ref) error {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "status": {"podIP": null, "podIPs": null}}`, pod.UID)
	return p.client.Retry(ctx, func(ctx context.Context, a kube.API) error {
		_, err := a.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, kube.AsWinddown, "status")
		return kube.UnlessGone(err)
	})
}

// MarkStopped has a stopped pod that keeps its object no longer show as running. Its
// containers show as waiting only if they will start again: the kubelet goes by that
// state where the runtime has no record.
func (p Pods) MarkStopped(ctx context.Context, ref kube.Ref, pod *corev1.Pod) error {
	stopped := func(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
		statuses = slices.Clone(statuses)
		for i, s := range statuses {
			if s.State.Running == nil {
				continue
			}
			statuses[i].Ready, statuses[i].Started = false, new(false)
			if podspec.RestartPolicy(pod) == corev1.RestartPolicyAlways {
				statuses[i].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: podspec.NodeShutdown, Message: shutdownMessage}}
			}
		}
		return statuses
	}
	return p.client.PatchStatus(ctx, ref, "", corev1.PodStatus{
		Conditions:        kube.Conditions(notReady, containersNotReady),
		ContainerStatuses: stopped(pod.Status.ContainerStatuses), InitContainerStatuses: stopped(pod.Status.InitContainerStatuses),
	})
}

var (
	notReady = kube.Condition{Type: corev1.PodReady, Reason: podspec.NodeShutdown, Message: shutdownMessage}
	// AWS's load balancer controller keeps a target for as long as its containers are ready.
	containersNotReady = kube.Condition{Type: corev1.ContainersReady, Reason: podspec.NodeShutdown, Message: shutdownMessage}
)

// MarkNotReady takes a pod out of its Services, until a kubelet says otherwise.
func (p Pods) MarkNotReady(ctx context.Context, pod kube.Ref, closeGate bool) error {
	list := []kube.Condition{notReady, containersNotReady}
	if closeGate {
		list = append(list, kube.Condition{Type: podspec.Serving, Reason: podspec.NodeShutdown, Message: shutdownMessage})
	}
	return p.client.PatchStatus(ctx, pod, "", corev1.PodStatus{Conditions: kube.Conditions(list...)})
}

// Fail ends a pod as disrupted, whatever its containers' exit codes. The reason
// is the kubelet's, so that pod failure policies treat the two alike.
func (p Pods) Fail(ctx context.Context, pod kube.Ref) error {
	disrupted := kube.Condition{Type: corev1.DisruptionTarget, Holds: true, Reason: corev1.PodReasonTerminationByKubelet, Message: shutdownMessage}
	return p.client.PatchStatus(ctx, pod, "", corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Terminated", Message: shutdownMessage, Conditions: kube.Conditions(notReady, disrupted)})
}

// Succeed ends a pod whose containers have finished their work.
func (p Pods) Succeed(ctx context.Context, pod kube.Ref) error {
	return p.client.PatchStatus(ctx, pod, "", corev1.PodStatus{Phase: corev1.PodSucceeded, Conditions: kube.Conditions(notReady)})
}

// ClaimIsLocal reports whether a claim's volume is tied to this node.
func (p Pods) ClaimIsLocal(ctx context.Context, namespace, name string) (local bool, err error) {
	err = p.client.Retry(ctx, func(ctx context.Context, a kube.API) error {
		claim, err := a.Core.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		volume, err := a.Core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		local = err == nil && nodespec.TiesToNode(volume.Spec, nil)
		return err
	})
	return local, err
}
