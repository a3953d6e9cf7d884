package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
)

var (
	// ErrNotNow matches an eviction that a disruption budget or a webhook put off.
	ErrNotNow = errors.New("put off")
	// ErrNeverEvicts matches an eviction that would fail in the same way however often it was tried.
	ErrNeverEvicts = errors.New("it cannot be evicted")
)

// Standing is that of a disruption budget, in healthy pods. As an error, it is that budget's
// refusal of an eviction.
type Standing struct {
	Name       string
	Needs, Has int32
}

const standingFormat = "The disruption budget %s needs %d healthy pods and has %d currently"

func (s Standing) Error() string { return fmt.Sprintf(standingFormat, s.Name, s.Needs, s.Has) }

// Evict has the kubelet stop a pod, if its disruption budgets allow.
func (c *Client) Evict(ctx context.Context, pod Ref) error {
	return c.evict(ctx, pod, &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}, nil)
}

// EvictWithGrace is [Client.Evict] for a node's shutdown, which has a grace period of its
// own, and does itself what the guard would.
func (c *Client) EvictWithGrace(ctx context.Context, pod Ref, grace time.Duration, dryRun bool) error {
	options := WithGrace(pod, grace)
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return c.evict(ctx, pod, &options, pastTheGuard)
}

// Drain is [Client.Evict] for a node's turn, which has done what the guard would.
func (c *Client) Drain(ctx context.Context, pod Ref) error {
	return c.evict(ctx, pod, &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}, pastTheGuard)
}

var pastTheGuard = map[string]string{api.ShutdownAnnotation: "true"}

func (c *Client) evict(ctx context.Context, pod Ref, options *metav1.DeleteOptions, annotations map[string]string) error {
	evictor, err := c.evictor(ctx)
	if err != nil {
		return err
	}
	return evictionError(c.callWithin(ctx, evictionTimeout, func(ctx context.Context, _ API) error {
		eviction := &policyv1.Eviction{
			TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Annotations: annotations}, DeleteOptions: options,
		}
		// A refusal asks for a retry, which would only run into the deadline.
		request := evictor.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0)
		for _, dryRun := range options.DryRun {
			request.Param("dryRun", dryRun)
		}
		return request.Body(eviction).Do(ctx).Error()
	}))
}

// evictionError goes by the API server's words where its codes do not tell: a webhook's
// denial has the code of a missing right, and its failure that of two budgets for one pod.
func evictionError(err error) error {
	var s Standing
	cause, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	if _, unread := fmt.Sscanf(cause.Message, standingFormat, &s.Name, &s.Needs, &s.Has); unread == nil {
		return fmt.Errorf("%w: %w", ErrNotNow, s)
	}
	switch {
	case apierrors.IsTooManyRequests(err):
		return fmt.Errorf("%w: %w", ErrNotNow, err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot create resource"),
		err != nil && strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		return fmt.Errorf("%w: %v", ErrNeverEvicts, err) //nolint:errorlint // it must not match as an error that passes
	default:
		return UnlessGone(err)
	}
}

// WithGrace returns the options that end pod, and no successor, with that grace period.
func WithGrace(pod Ref, grace time.Duration) metav1.DeleteOptions {
	return metav1.DeleteOptions{GracePeriodSeconds: new(int64(grace / time.Second)), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
}
