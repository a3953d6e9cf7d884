package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/winddown-dev/winddown/internal/podspec"
)

const shutdownMessage = "winddown is shutting the node down."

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

func (c *Client) patchStatus(ctx context.Context, pod Ref, version string, status corev1.PodStatus) error {
	patch := statusPatch{Status: status}
	patch.Metadata.UID, patch.Metadata.ResourceVersion = pod.UID, version
	call := c.retry
	if version != "" { // a conflict is then the answer
		call = c.call
	}
	return call(ctx, func(ctx context.Context, a *connection) error {
		return unlessGone(a.pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, encode(patch), "status"))
	})
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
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

func conditions(list ...Condition) (converted []corev1.PodCondition) {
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
	return c.patchStatus(ctx, pod, condition.IfVersion, corev1.PodStatus{Conditions: conditions(condition)})
}

// ReopenGate opens a gate that was closed for that reason, and no other.
func (c *Client) ReopenGate(ctx context.Context, ref Ref, reason string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := c.Pod(ctx, ref.Namespace, ref.Name)
		if err != nil || podspec.Condition(pod, podspec.Serving).Reason != reason {
			return unlessGone(err)
		}
		return c.SetCondition(ctx, ref, OpenGate(pod.ResourceVersion))
	})
}

var notReady = Condition{Type: corev1.PodReady, Reason: podspec.NodeShutdown, Message: shutdownMessage}

// MarkNotReady takes a pod out of its Services, until a kubelet says otherwise.
func (c *Client) MarkNotReady(ctx context.Context, pod Ref, closeGate bool) error {
	list := []Condition{notReady}
	if closeGate {
		list = append(list, Condition{Type: podspec.Serving, Reason: podspec.NodeShutdown, Message: shutdownMessage})
	}
	return c.patchStatus(ctx, pod, "", corev1.PodStatus{Conditions: conditions(list...)})
}

// Fail ends a pod as disrupted, whatever its containers' exit codes. The reason
// is the kubelet's, so that pod failure policies treat the two alike.
func (c *Client) Fail(ctx context.Context, pod Ref) error {
	disrupted := Condition{Type: corev1.DisruptionTarget, Holds: true, Reason: corev1.PodReasonTerminationByKubelet, Message: shutdownMessage}
	return c.patchStatus(ctx, pod, "", corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Terminated", Message: shutdownMessage, Conditions: conditions(notReady, disrupted)})
}

// Succeed ends a pod whose containers have finished their work.
func (c *Client) Succeed(ctx context.Context, pod Ref) error {
	return c.patchStatus(ctx, pod, "", corev1.PodStatus{Phase: corev1.PodSucceeded, Conditions: conditions(notReady)})
}

// Event is a note on a pod or, if Pod is zero, on a Node: by default the client's.
type Event struct {
	Pod             Ref
	Node            string
	Warning         bool
	Reason, Message string
	// ID, if set, has an Event with the same ID written only once.
	ID string
	// At is when it happened, if that was not now.
	At time.Time
}

// WriteEvent creates e.
func (c *Client) WriteEvent(ctx context.Context, e Event) error {
	return c.call(ctx, func(ctx context.Context, a *connection) error {
		namespace, about := e.Pod.Namespace, corev1.ObjectReference{Kind: "Pod", APIVersion: "v1", Namespace: e.Pod.Namespace, Name: e.Pod.Name, UID: e.Pod.UID}
		if e.Pod == (Ref{}) {
			// "kubectl describe node" looks for the name in place of the UID.
			node := cmp.Or(e.Node, a.node)
			namespace, about = metav1.NamespaceDefault, corev1.ObjectReference{Kind: "Node", APIVersion: "v1", Name: node, UID: types.UID(node)}
		}
		at, id := metav1.NewTime(cmp.Or(e.At, time.Now())), sha256.Sum256([]byte(cmp.Or(e.ID, rand.Text())))
		event := &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%.200s.%x", about.Name, id[:8])},
			InvolvedObject: about, Type: corev1.EventTypeNormal, Reason: e.Reason, Message: e.Message,
			Source: corev1.EventSource{Component: manager, Host: a.node}, Count: 1, FirstTimestamp: at, LastTimestamp: at,
		}
		if e.Warning {
			event.Type = corev1.EventTypeWarning
		}
		_, err := resourceAt[corev1.Event, corev1.EventList](a.server, "api/v1", namespace, "events").Create(ctx, event)
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}
