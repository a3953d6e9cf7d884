package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/labelindex"
)

// An answer stands for this long.
const (
	servicesAge  = time.Second
	endpointsAge = 100 * time.Millisecond
)

// Services reads those of this node's pods. It goes by Endpoints objects, since a kubelet
// may not read EndpointSlices.
type Services struct {
	client    *kube.Client
	services  shared[labelindex.Selectors[*corev1.Service]]
	endpoints shared[served]
}

// served has a Service's ready addresses.
type served struct {
	elsewhere bool
	// here has this node's pods.
	here []types.UID
}

// ServicesOf returns the Services that select pod, by name.
func (s *Services) ServicesOf(ctx context.Context, pod *corev1.Pod) ([]*corev1.Service, error) {
	index, err := s.services.get(ctx, s.client, pod.Namespace, servicesAge, func(ctx context.Context, a kube.API) (labelindex.Selectors[*corev1.Service], error) {
		list, err := a.Core.Services(pod.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		index := labelindex.Selectors[*corev1.Service]{}
		for i, service := range list.Items {
			if len(service.Spec.Selector) > 0 {
				index.Add(pod.Namespace, labels.SelectorFromValidatedSet(service.Spec.Selector), &list.Items[i])
			}
		}
		return index, nil
	})
	return slices.SortedFunc(index.Selecting(pod.Namespace, pod.Labels), func(a, b *corev1.Service) int { return cmp.Compare(a.Name, b.Name) }), err
}

// ServedElsewhere reports whether a Service has a ready address on another node.
func (s *Services) ServedElsewhere(ctx context.Context, namespace, service string) (bool, error) {
	found, err := s.served(ctx, namespace, service)
	return found.elsewhere, err
}

func (s *Services) served(ctx context.Context, namespace, service string) (served, error) {
	return s.endpoints.get(ctx, s.client, namespace+"/"+service, endpointsAge, func(ctx context.Context, a kube.API) (found served, _ error) {
		endpoints, err := a.Core.Endpoints(namespace).Get(ctx, service, metav1.GetOptions{})
		if err != nil {
			return found, err
		}
		for _, subset := range endpoints.Subsets {
			for _, address := range subset.Addresses {
				if ptr.Deref(address.NodeName, "") != a.Node {
					found.elsewhere = true
				} else if address.TargetRef != nil {
					found.here = append(found.here, address.TargetRef.UID)
				}
			}
		}
		return found, nil
	})
}

// AwaitUnlisted returns once no Service that selects pod has the pod with that object as
// ready. It passes over one that lists pods whether or not they are.
func (s *Services) AwaitUnlisted(ctx context.Context, pod *corev1.Pod, object types.UID) error {
	services, err := s.ServicesOf(ctx, pod)
	if err != nil {
		return err
	}
	for _, service := range services {
		for !service.Spec.PublishNotReadyAddresses {
			if found, err := s.served(ctx, pod.Namespace, service.Name); kube.UnlessGone(err) != nil {
				return err
			} else if !slices.Contains(found.here, object) {
				break
			} else if !clock.Sleep(ctx, endpointsAge) {
				return fmt.Errorf("the Endpoints of Service %s still have it as ready", service.Name)
			}
		}
	}
	return nil
}
