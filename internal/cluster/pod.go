package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	shutdownReason  = "NodeShutdown"
	shutdownMessage = "winddown is shutting the node down."
)

// Ref names a pod object. Every write is conditional on the UID, so that none
// reaches a successor of the same name.
type Ref struct {
	Namespace, Name string
	UID             types.UID
}

type statusPatch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Status corev1.PodStatus `json:"status"`
}

func (c *Client) patchStatus(ctx context.Context, pod Ref, status corev1.PodStatus) error {
	patch := statusPatch{Status: status}
	patch.Metadata.UID = pod.UID
	return c.call(ctx, func(ctx context.Context, a *api) error {
		_, err := a.core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, encode(patch), metav1.PatchOptions{FieldManager: manager}, "status")
		return unlessGone(err)
	})
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func condition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) corev1.PodCondition {
	return corev1.PodCondition{Type: kind, Status: status, Reason: reason, Message: shutdownMessage, LastTransitionTime: metav1.Now()}
}

// MarkNotReady takes a pod out of its Services, until a kubelet says otherwise.
func (c *Client) MarkNotReady(ctx context.Context, pod Ref) error {
	return c.patchStatus(ctx, pod, corev1.PodStatus{Conditions: []corev1.PodCondition{
		condition(corev1.PodReady, corev1.ConditionFalse, shutdownReason),
	}})
}

// Fail ends a pod as disrupted, whatever its containers' exit codes. The reason
// is the kubelet's, so that pod failure policies treat the two alike.
func (c *Client) Fail(ctx context.Context, pod Ref) error {
	return c.patchStatus(ctx, pod, corev1.PodStatus{
		Phase: corev1.PodFailed, Reason: "Terminated", Message: shutdownMessage,
		Conditions: []corev1.PodCondition{
			condition(corev1.PodReady, corev1.ConditionFalse, shutdownReason),
			condition(corev1.DisruptionTarget, corev1.ConditionTrue, corev1.PodReasonTerminationByKubelet),
		},
	})
}

// Delete removes the object of a pod whose containers have all ended.
func (c *Client) Delete(ctx context.Context, pod Ref) error {
	return c.call(ctx, func(ctx context.Context, a *api) error {
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
		return unlessGone(a.core.Pods(pod.Namespace).Delete(ctx, pod.Name, options))
	})
}

// Event is a note on a pod, or on the Node if Pod is zero.
type Event struct {
	Pod             Ref
	Warning         bool
	Reason, Message string
}

// WriteEvent creates e.
func (c *Client) WriteEvent(ctx context.Context, e Event) error {
	return c.call(ctx, func(ctx context.Context, a *api) error {
		namespace, about := e.Pod.Namespace, corev1.ObjectReference{Kind: "Pod", APIVersion: "v1", Namespace: e.Pod.Namespace, Name: e.Pod.Name, UID: e.Pod.UID}
		if e.Pod == (Ref{}) {
			// "kubectl describe node" looks for the name in place of the UID.
			namespace, about = metav1.NamespaceDefault, corev1.ObjectReference{Kind: "Node", APIVersion: "v1", Name: a.node, UID: types.UID(a.node)}
		}
		event := &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%.200s.%x", about.Name, time.Now().UnixNano())},
			InvolvedObject: about, Type: corev1.EventTypeNormal, Reason: e.Reason, Message: e.Message,
			Source: corev1.EventSource{Component: manager, Host: a.node}, Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
		}
		if e.Warning {
			event.Type = corev1.EventTypeWarning
		}
		_, err := a.core.Events(namespace).Create(ctx, event, metav1.CreateOptions{})
		return err
	})
}
