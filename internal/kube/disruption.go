package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// BlockingBudgets returns what the disruption budgets of a namespace have against
// stopping these ready pods together. It changes nothing.
//
// Without the optional role it can only try each pod's eviction, as a dry run.
// That misses a budget which allows one of the pods to go, but not two.
func (c *Client) BlockingBudgets(ctx context.Context, namespace string, pods []*corev1.Pod) ([]string, error) {
	var budgets *policyv1.PodDisruptionBudgetList
	err := c.call(ctx, func(ctx context.Context, a *connection) (err error) {
		budgets, err = a.budgets(namespace).List(ctx, metav1.ListOptions{})
		return err
	})
	if apierrors.IsForbidden(err) {
		return c.tryEvictions(ctx, pods)
	} else if err != nil {
		return nil, err
	}

	var objections []string
	for _, budget := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			continue // the API server ignores it too
		}
		var covered int32
		for _, pod := range pods {
			if selector.Matches(labels.Set(pod.Labels)) {
				covered++
			}
		}
		if allowed := budget.Status.DisruptionsAllowed; covered > allowed {
			objections = append(objections, fmt.Sprintf("disruption budget %s/%s allows %d of the %d pod(s) here to stop", namespace, budget.Name, allowed, covered))
		}
	}
	return objections, nil
}

func (c *Client) tryEvictions(ctx context.Context, pods []*corev1.Pod) (objections []string, err error) {
	for _, pod := range pods {
		err := c.EvictWithGrace(ctx, RefOf(pod), time.Second, true)
		if errors.Is(err, ErrNotNow) {
			objections = append(objections, fmt.Sprintf("a disruption budget protects %s/%s", pod.Namespace, pod.Name))
		} else if err != nil {
			return objections, err
		}
	}
	return objections, nil
}
