package podspec

import (
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
)

// TemplateHash is the label by which a Deployment's ReplicaSet selects its pods.
const TemplateHash = appsv1.DefaultDeploymentUniqueLabelKey

// SurgeRequested is the condition by which the guard asks the leader to start a pod's
// replacement while the pod is still ready.
const SurgeRequested corev1.PodConditionType = "winddown.dev/surge-requested"

// The reasons of SurgeRequested.
const (
	// SurgeForEviction means that the guard holds an eviction back.
	SurgeForEviction = "Eviction"
	// SurgeReplaced tells the guard that the replacement is ready.
	SurgeReplaced = "ReplacementReady"
	// SurgeAbandoned is the leader's reason for setting the condition to False.
	SurgeAbandoned = "Abandoned"
)

// Surge is the value of [api.SurgedAnnotation]: all that a controller needs to finish or
// undo a surge that another one began.
type Surge struct {
	Hash          string    `json:"podTemplateHash"`
	ReplicaSet    string    `json:"replicaSet"`
	ReplicaSetUID types.UID `json:"replicaSetUID"`
	Workload      string    `json:"workload"`
	// Ready is how many ready pods the workload has to have without this one.
	Ready int       `json:"ready"`
	Since time.Time `json:"since"`
	// ForTurn means that the surge lasts as long as the turn of the pod's node.
	ForTurn bool `json:"forTurn,omitempty"`
}

// SurgeOf returns nil unless the controller has taken pod from its ReplicaSet.
func SurgeOf(pod *corev1.Pod) *Surge {
	text := pod.Annotations[api.SurgedAnnotation]
	if text == "" {
		return nil
	}
	var s Surge
	if json.Unmarshal([]byte(text), &s) != nil || s.Hash == "" || s.ReplicaSet == "" || s.ReplicaSetUID == "" {
		return nil
	}
	return &s
}

// IsSurged reports whether pod has a [Surge].
func IsSurged(pod *corev1.Pod) bool { return SurgeOf(pod) != nil }
