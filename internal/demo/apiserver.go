package demo

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	calls "github.com/winddown-dev/winddown/internal/shutdown/cluster"
)

// startupTime is how long a replacement takes to turn ready.
const startupTime = 2 * time.Second

// cluster has one other node, on which an evicted pod's replacement starts, and a controller
// that objects to nothing. Each pod that declares a port is the only one of a Service of its name.
type cluster struct {
	*calls.Cluster
	pods []*corev1.Pod

	mu      sync.Mutex
	request resource.Request
	evicted map[string]time.Time // by name
}

func newCluster() *cluster {
	return &cluster{Cluster: calls.New(kube.Offline()), evicted: map[string]time.Time{}}
}

func (c *cluster) AskForTurn(_ context.Context, request resource.Request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.request = request
	return nil
}

func (c *cluster) Answer(context.Context, string, time.Duration) (answer resource.NodeShutdown, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer.ResourceVersion, answer.Spec = c.request.ID, c.request
	answer.Status = resource.Status{Stage: api.StageStopping, Pods: map[types.UID]resource.Decision{}}
	for _, pod := range c.pods {
		answer.Status.Pods[pod.UID] = resource.Decision{}
	}
	return answer, nil
}

func (*cluster) ServicesOf(_ context.Context, pod *corev1.Pod) ([]*corev1.Service, error) {
	if !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 }) {
		return nil, nil
	}
	return []*corev1.Service{{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}}, nil
}

func (c *cluster) ServedElsewhere(_ context.Context, _, service string) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at, evicted := c.evicted[service]
	return evicted && time.Since(at) > startupTime, nil
}

func (c *cluster) EvictWithGrace(_ context.Context, pod kube.Ref, _ time.Duration, _ bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evicted[pod.Name] = time.Now()
	return nil
}

func (*cluster) ClaimIsLocal(context.Context, string, string) (bool, error) { return false, nil }
func (*cluster) MarkNotReady(context.Context, kube.Ref, bool) error         { return nil }
func (*cluster) Delete(context.Context, kube.Ref) error                     { return nil }
func (*cluster) Restore(context.Context) error                              { return nil }
