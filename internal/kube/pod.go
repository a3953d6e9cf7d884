package kube

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// Ref names a pod object. Every write is conditional on the UID, so that none
// reaches a successor of the same name.
type Ref struct {
	Namespace, Name string
	UID             types.UID
}

// RefOf names pod.
func RefOf(pod *corev1.Pod) Ref { return Ref{pod.Namespace, pod.Name, pod.UID} }

type statusPatch struct {
	Metadata struct {
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Status corev1.PodStatus `json:"status"`
}

// PatchStatus merges status into a pod's. With a version, it fails if the pod has changed since.
func (c *Client) PatchStatus(ctx context.Context, pod Ref, version string, status corev1.PodStatus) error {
	patch := statusPatch{Status: status}
	patch.Metadata.UID, patch.Metadata.ResourceVersion = pod.UID, version
	call := c.Retry
	if version != "" { // a conflict is then the answer
		call = c.Call
	}
	return call(ctx, func(ctx context.Context, a API) error {
		_, err := a.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, Encode(patch), AsWinddown, "status")
		return UnlessGone(err)
	})
}

// Condition is one to set on a pod.
type Condition struct {
	Type            corev1.PodConditionType
	Holds           bool
	Reason, Message string
	// Since is the time of the transition, if that was not now.
	Since time.Time
	// Repeated is when it was last found to hold, if that is noted at all.
	Repeated time.Time
	// IfVersion, if set, makes the write fail if the pod has changed since.
	IfVersion string
}

// OpenGate lets a pod become ready.
func OpenGate(ifVersion string) Condition {
	return Condition{Type: podspec.Serving, Holds: true, Reason: "Serving", Message: "Nothing is stopping the pod.", IfVersion: ifVersion}
}

// Conditions converts them for a patch.
func Conditions(list ...Condition) (converted []corev1.PodCondition) {
	for _, c := range list {
		status := map[bool]corev1.ConditionStatus{false: corev1.ConditionFalse, true: corev1.ConditionTrue}[c.Holds]
		converted = append(converted, corev1.PodCondition{
			Type: c.Type, Status: status, Reason: c.Reason, Message: c.Message,
			LastProbeTime: metav1.NewTime(c.Repeated), LastTransitionTime: metav1.NewTime(cmp.Or(c.Since, time.Now())),
		})
	}
	return converted
}

// SetCondition leaves the pod's other conditions as they are.
func (c *Client) SetCondition(ctx context.Context, pod Ref, condition Condition) error {
	return c.PatchStatus(ctx, pod, condition.IfVersion, corev1.PodStatus{Conditions: Conditions(condition)})
}

// ReopenGate opens a gate that was closed for that reason, and no other.
func (c *Client) ReopenGate(ctx context.Context, ref Ref, reason string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := c.Pod(ctx, ref.Namespace, ref.Name)
		if err != nil || podspec.Condition(pod, podspec.Serving).Reason != reason {
			return UnlessGone(err)
		}
		return c.SetCondition(ctx, ref, OpenGate(pod.ResourceVersion))
	})
}

// Pod returns a pod as it is now.
func (c *Client) Pod(ctx context.Context, namespace, name string) (pod *corev1.Pod, err error) {
	err = c.Call(ctx, func(ctx context.Context, a API) error {
		pod, err = a.Core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		return err
	})
	return pod, err
}
