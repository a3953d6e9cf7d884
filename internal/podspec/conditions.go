package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The conditions through which the agent, the controller and the CLI speak of a pod.
const (
	// Serving is the readiness gate.
	Serving corev1.PodConditionType = "winddown.dev/serving"
	// HandoverDone is the last result of the handover's done handler.
	HandoverDone corev1.PodConditionType = "winddown.dev/handover-done"
	// StopRequested is true from when the guard first held a delete back.
	StopRequested corev1.PodConditionType = "winddown.dev/stop-requested"
	// UndoOwed is true from a handover's begin until its undo.
	UndoOwed corev1.PodConditionType = "winddown.dev/undo-owed"
)

// The reasons that one of them gives, and another acts on.
const (
	// NodeShutdown and Stopping say who closed a gate: an agent, or "winddown stop".
	NodeShutdown = "NodeShutdown"
	Stopping     = "Stopping"
	// InProgress shows the guard that an agent is at work on its request.
	InProgress = "InProgress"
	// Replaced means that the undo is owed for an earlier pod of the same name.
	Replaced = "Replaced"
)

// Condition returns one of pod's, which is zero if it has none of that type.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// Holds reports whether a condition of pod's is true.
func Holds(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return Condition(pod, kind).Status == corev1.ConditionTrue
}

// IsGated reports whether pod declares winddown's readiness gate.
func IsGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: Serving})
}

// IsFinished reports whether pod's phase is a final one.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// AwaitsGate reports whether pod has arrived since its gate was last set: the
// gate was never set, or winddown closed it and a container has started since.
func AwaitsGate(pod *corev1.Pod) bool {
	gate := Condition(pod, Serving)
	restarted := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.State.Running != nil && s.State.Running.StartedAt.After(gate.LastTransitionTime.Time)
	})
	closed := gate.Status == corev1.ConditionFalse && (gate.Reason == NodeShutdown || gate.Reason == Stopping)
	return IsGated(pod) && pod.DeletionTimestamp == nil && !IsFinished(pod) && (gate.Type == "" || (closed && restarted))
}
