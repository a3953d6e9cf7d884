package demo

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/kube"
)

// startupTime is how long a replacement takes to turn ready.
const startupTime = 2 * time.Second

// cluster has one other node, on which an evicted pod's replacement starts. Each pod that
// declares a port is the only one of a Service of its name.
type cluster struct {
	*kube.Client
	pods []*corev1.Pod

	mu      sync.Mutex
	evicted map[types.UID]time.Time
}

func newCluster() *cluster {
	return &cluster{Client: kube.Offline(), evicted: map[types.UID]time.Time{}}
}

func (c *cluster) EndpointSlices(_ context.Context, namespace string) (list []discoveryv1.EndpointSlice, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pod := range c.pods {
		if pod.Namespace != namespace || !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 }) {
			continue
		}
		at, evicted := c.evicted[pod.UID]
		list = append(list, discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Endpoints: []discoveryv1.Endpoint{
			{NodeName: new("this"), TargetRef: &corev1.ObjectReference{UID: pod.UID}, Conditions: discoveryv1.EndpointConditions{Terminating: &evicted}},
			{NodeName: new("other"), Conditions: discoveryv1.EndpointConditions{Serving: new(evicted && time.Since(at) > startupTime)}},
		}})
	}
	return list, nil
}

func (c *cluster) EvictWithGrace(_ context.Context, pod kube.Ref, _ time.Duration, _ bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evicted[pod.UID] = time.Now()
	return nil
}

func (*cluster) OtherNodes(context.Context) (kube.OtherNodes, error) {
	return kube.OtherNodes{StayUp: true, TakePods: true}, nil
}

func (*cluster) Budgets(context.Context, string) ([]policyv1.PodDisruptionBudget, error) {
	return nil, nil
}

func (*cluster) WhyOneCopy(context.Context, *corev1.Pod) (string, error)    { return "", nil }
func (*cluster) ClaimIsLocal(context.Context, string, string) (bool, error) { return false, nil }
func (*cluster) MarkNotReady(context.Context, kube.Ref, bool) error         { return nil }
func (*cluster) Delete(context.Context, kube.Ref) error                     { return nil }
func (*cluster) Restore(context.Context) error                              { return nil }
