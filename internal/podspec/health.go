package podspec

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Unschedulable is what [WhyStuck] says of a pod that has no node.
const Unschedulable = "cannot be scheduled"

var stuckReasons = []string{"CrashLoopBackOff", "CreateContainerConfigError", "ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff", "InvalidImageName"}

// WhyStuck says what keeps pod from starting, in words that follow its name. It is empty
// for a pod that may yet turn ready.
func WhyStuck(pod *corev1.Pod) string {
	// A nominated pod only waits for those that it has preempted.
	if Condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable && pod.Status.NominatedNodeName == "" {
		return Unschedulable
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := s.State.Waiting; w != nil && slices.Contains(stuckReasons, w.Reason) {
			return "is in " + w.Reason
		}
	}
	return ""
}

// OnlyLooksUnready reports whether pod is ready by its kubelet's last word, and was marked
// otherwise because that kubelet was not heard from.
func OnlyLooksUnready(pod *corev1.Pod) bool {
	closed := slices.ContainsFunc(pod.Spec.ReadinessGates, func(g corev1.PodReadinessGate) bool { return !Holds(pod, g.ConditionType) })
	return !IsReady(pod) && Holds(pod, corev1.ContainersReady) && !closed && pod.DeletionTimestamp == nil
}

// UnreadySince is for a pod that is not ready.
func UnreadySince(pod *corev1.Pod) time.Time {
	return cmp.Or(Condition(pod, corev1.PodReady).LastTransitionTime.Time, pod.CreationTimestamp.Time)
}
