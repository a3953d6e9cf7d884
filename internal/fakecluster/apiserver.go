package fakecluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// apiServer has only the calls that the controller makes.
type apiServer struct {
	client.Client
	cluster *Cluster
}

// write has change happen, unless the write is to fail before it lands.
func (c *Cluster) write(change func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Fails != nil {
		if fails, lands := c.Fails(); fails && lands {
			return cmp.Or(change(), kube.ErrUnreachable)
		} else if fails {
			return kube.ErrUnreachable
		}
	}
	return change()
}

func (s apiServer) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	c := s.cluster
	if rolls, ok := list.(*resource.RollList); ok {
		for _, r := range c.Rolls {
			rolls.Items = append(rolls.Items, *r.DeepCopy())
		}
		return nil
	}
	for record := range maps.Values(c.Records) {
		list.(*resource.NodeShutdownList).Items = append(list.(*resource.NodeShutdownList).Items, *record.DeepCopy())
	}
	return nil
}

func (s apiServer) Create(ctx context.Context, object client.Object, _ ...client.CreateOption) error {
	return s.Update(ctx, object)
}

func (s apiServer) Update(_ context.Context, object client.Object, _ ...client.UpdateOption) error {
	c := s.cluster
	return c.write(func() error {
		if before := c.Records[object.GetName()]; before != nil && before.ResourceVersion != object.GetResourceVersion() {
			return apierrors.NewConflict(corev1.Resource("nodeshutdowns"), object.GetName(), nil)
		}
		c.version++
		object.SetResourceVersion(fmt.Sprint(c.version))
		var stored resource.NodeShutdown // times lose their fractions on the way
		c.Records[object.GetName()] = &stored
		return json.Unmarshal(kube.Encode(object), &stored)
	})
}

func (s apiServer) Status() client.SubResourceWriter { return rollStatus{cluster: s.cluster} }

type rollStatus struct {
	client.SubResourceWriter
	cluster *Cluster
}

func (s rollStatus) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	c := s.cluster
	return c.write(func() error {
		i := slices.IndexFunc(c.Rolls, func(r *resource.Roll) bool {
			return r.Name == object.GetName() && r.ResourceVersion == object.GetResourceVersion()
		})
		if i < 0 {
			return apierrors.NewConflict(corev1.Resource("rolls"), object.GetName(), nil)
		}
		c.version++
		object.SetResourceVersion(fmt.Sprint(c.version))
		*c.Rolls[i] = resource.Roll{}
		return json.Unmarshal(kube.Encode(object), c.Rolls[i])
	})
}

func (s apiServer) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Machine(key.Name).Node.DeepCopyInto(object.(*corev1.Node))
	return nil
}

func (s apiServer) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	c := s.cluster
	return c.write(func() error {
		c.Machine(object.GetName()).Node = object.(*corev1.Node)
		return nil
	})
}

func (c *Cluster) pod(uid types.UID) *corev1.Pod {
	pods := snapshot{c}.PodsIn("")
	return pods[slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == uid })]
}

func (c *Cluster) loadOf(pod *corev1.Pod) *Workload {
	return c.Workloads[slices.IndexFunc(c.Workloads, func(l *Workload) bool { return slices.Contains(l.Pods, pod) })]
}

func (c *Cluster) surge(_ context.Context, seen *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod := c.pod(seen.UID)
	pod.Annotations[api.SurgedAnnotation] = string(kube.Encode(podspec.Surge{Hash: "h", ReplicaSet: pod.OwnerReferences[0].Name, ReplicaSetUID: "u", Workload: podspec.Workload(pod), Ready: c.loadOf(pod).Replicas, ForTurn: true}))
	pod.OwnerReferences[0].Controller = new(false)
}

// Evict answers as the API server does, by the webhooks and the disruption budgets.
func (c *Cluster) Evict(seen *corev1.Pod) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod := c.pod(seen.UID)
	if o := c.loadOf(pod).Operator; o != nil && o.Webhook != nil {
		if err := o.Webhook(pod); err != nil {
			return fmt.Errorf("%w: %w", kube.ErrNotNow, err)
		}
	}
	for _, b := range (snapshot{c}).Budgets("") {
		if podspec.IsReady(pod) && b.Status.DisruptionsAllowed == 0 && labels.SelectorFromSet(b.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
			return fmt.Errorf("%w: %w", kube.ErrNotNow, kube.Standing{Name: b.Name, Needs: b.Status.DesiredHealthy, Has: b.Status.CurrentHealthy})
		}
	}
	Terminate(pod)
	return nil
}
