package podspec

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// DoNotDisrupt is Karpenter's annotation, for pods and for Nodes.
const DoNotDisrupt = "karpenter.sh/do-not-disrupt"

// drainLabel is Cluster API's.
const drainLabel = "cluster.x-k8s.io/drain"

// Protection is a pod's wish not to be disrupted. It is zero for a pod that has none.
type Protection struct {
	// Mark is the annotation or the label, with its value.
	Mark string
	// Lapses means that the wish ends by itself, or the pod does.
	Lapses bool
}

// ProtectionOf reads the marks of Karpenter, the cluster autoscaler and Cluster API, as each of those does.
func ProtectionOf(pod *corev1.Pod, now time.Time) Protection {
	wish, evictable := pod.Annotations[DoNotDisrupt], pod.Annotations[SafeToEvict]
	period, _ := time.ParseDuration(wish) // any other text protects nothing
	switch ends := RunsToCompletion(pod) && !IsRemade(pod); {
	case IsStatic(pod) || pod.DeletionTimestamp != nil:
		return Protection{}
	case wish == "true":
		return Protection{DoNotDisrupt + ": " + wish, ends}
	case Owner(pod) != "DaemonSet" && (evictable == "false" || evictable == "on-completion"):
		return Protection{SafeToEvict + ": " + evictable, ends}
	case Owner(pod) != "DaemonSet" && pod.Labels[drainLabel] == "wait-completed":
		return Protection{drainLabel + ": wait-completed", ends}
	case period > 0 && (pod.Status.StartTime == nil || now.Sub(pod.Status.StartTime.Time) < period):
		return Protection{DoNotDisrupt + ": " + wish, true}
	default:
		return Protection{}
	}
}

// SkipsDrains reports whether pod asks to stay on its node to the end.
func SkipsDrains(pod *corev1.Pod) bool { return pod.Labels[drainLabel] == "skip" }
