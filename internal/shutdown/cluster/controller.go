package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
)

var (
	// ErrNoController matches when winddown's controller is not installed.
	ErrNoController = errors.New("winddown's controller is not installed, or nodes may not read its answers")
	// ErrNoAnswer matches when it is, but keeps silent.
	ErrNoAnswer = errors.New("winddown's controller does not answer")
)

// Controller is the way to it. The agent asks through its own Node, which is all that a
// kubelet may write, and reads the answer in the NodeShutdown of the same name.
type Controller struct{ client *kube.Client }

// AskForTurn also removes the mark by which the controller knows a shutdown that has gone ahead.
func (c Controller) AskForTurn(ctx context.Context, request resource.Request) error {
	return Marks(c).Annotate(ctx, map[string]*string{api.RequestAnnotation: new(string(kube.Encode(request))), api.ShutdownAnnotation: nil})
}

// Answer returns the node's NodeShutdown, which is empty if it has none. If that is still
// of the version seen, it waits for a change for at most patience.
func (c Controller) Answer(ctx context.Context, seen string, patience time.Duration) (answer resource.NodeShutdown, _ error) {
	var list resource.NodeShutdownList
	err := c.client.Probe(ctx, func(ctx context.Context, a kube.API) error {
		return a.Winddown.List(ctx, &list, client.MatchingFields{"metadata.name": a.Node})
	})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return answer, ErrNoController
	} else if len(list.Items) > 0 {
		answer = list.Items[0]
	}
	if err != nil || answer.ResourceVersion != seen || patience <= 0 {
		return answer, err
	}
	a, err := c.client.Unbounded()
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	changes, err := a.Winddown.Watch(ctx, &list, client.MatchingFields{"metadata.name": a.Node}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	if err != nil {
		return answer, nil // the next list shows what is wrong
	}
	defer changes.Stop()
	event := <-changes.ResultChan()
	if changed, ok := event.Object.(*resource.NodeShutdown); ok && event.Type != watch.Deleted {
		answer = *changed
	}
	return answer, nil
}

// Check has the controller judge a plain reboot of this node, or "winddown reboot", and waits
// for that for at most patience.
func (c Controller) Check(ctx context.Context, ofCommand bool, patience time.Duration) (resource.Status, error) {
	answer, err := c.Answer(ctx, "", 0)
	id := rand.Text()
	if ofCommand {
		id += api.CheckOfCommand
	}
	if err == nil {
		err = Marks(c).Annotate(ctx, map[string]*string{api.CheckAnnotation: &id})
	}
	for end := time.Now().Add(patience); err == nil && answer.Status.CheckID != id; {
		if !clock.Sleep(ctx, 10*time.Millisecond) || time.Now().After(end) {
			return resource.Status{}, cmp.Or(ctx.Err(), ErrNoAnswer)
		}
		answer, err = c.Answer(ctx, answer.ResourceVersion, time.Until(end))
	}
	if err == nil && answer.Status.Check == nil {
		err = fmt.Errorf("the controller cannot tell: %s", answer.Status.CheckError)
	}
	return answer.Status, err
}
