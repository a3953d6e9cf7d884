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

	"github.com/winddown-dev/winddown/internal/api"
)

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
	return c.Call(ctx, func(ctx context.Context, a API) error {
		namespace, about := e.Pod.Namespace, corev1.ObjectReference{Kind: "Pod", APIVersion: "v1", Namespace: e.Pod.Namespace, Name: e.Pod.Name, UID: e.Pod.UID}
		if e.Pod == (Ref{}) {
			// "kubectl describe node" looks for the name in place of the UID.
			node := cmp.Or(e.Node, a.Node)
			namespace, about = metav1.NamespaceDefault, corev1.ObjectReference{Kind: "Node", APIVersion: "v1", Name: node, UID: types.UID(node)}
		}
		at, id := metav1.NewTime(cmp.Or(e.At, time.Now())), sha256.Sum256([]byte(cmp.Or(e.ID, rand.Text())))
		event := &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%.200s.%x", about.Name, id[:8])},
			InvolvedObject: about, Type: corev1.EventTypeNormal, Reason: e.Reason, Message: e.Message,
			Source: corev1.EventSource{Component: api.Manager, Host: a.Node}, Count: 1, FirstTimestamp: at, LastTimestamp: at,
		}
		if e.Warning {
			event.Type = corev1.EventTypeWarning
		}
		_, err := a.Core.Events(namespace).Create(ctx, event, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}
