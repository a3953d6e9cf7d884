package podspec

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
)

// SurgeRequested asks the controller to start a pod's replacement while the pod is
// still ready. It is a condition because the kubelet's credentials cannot change
// labels. The agent sets it to True, with the reason NodeShutdown, and to False when
// it gives up.
const SurgeRequested corev1.PodConditionType = "winddown.dev/surge-requested"

// IsSurged reports whether the controller has taken the pod from its ReplicaSet. Such
// a pod loses its owner reference a moment later.
func IsSurged(pod *corev1.Pod) bool {
	_, marked := pod.Annotations[api.SurgedAnnotation]
	return marked
}

// The reasons of SurgeRequested, besides NodeShutdown.
const (
	// SurgeForReboot means that the agent decides what follows the surge, and may take it back.
	SurgeForReboot = "Reboot"
	// SurgeForEviction means that the guard holds an eviction back.
	SurgeForEviction = "Eviction"
	// SurgeReplaced tells the guard that the replacement is ready.
	SurgeReplaced = "ReplacementReady"
	// SurgeAbandoned is the controller's reason for setting the condition to False.
	SurgeAbandoned = "Abandoned"
)
