package fleet

import (
	"context"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/policy"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// readTimeout keeps one slow answer from holding up the turns of all nodes.
	readTimeout = 5 * time.Second
	// ownerAge is how long an owner, a claim or a volume is taken to be unchanged.
	ownerAge = 5 * time.Second
	// mostResidents is how many nodes' whole pods are kept, and mostOwners how many of those other objects.
	mostResidents, mostOwners = 256, 8192
)

// Snapshot is the fleet as package policy wants it. One goroutine at a time may use it.
type Snapshot struct {
	*Fleet
	ctx   context.Context //nolint:containedctx // the policy that reads it does no I/O of its own
	err   error
	nodes []*corev1.Node
}

// Snapshot is good until ctx ends.
func (f *Fleet) Snapshot(ctx context.Context) *Snapshot { return &Snapshot{Fleet: f, ctx: ctx} }

// Nodes returns the same ones each time, since a verdict counts on that.
func (s *Snapshot) Nodes() []*corev1.Node {
	if s.nodes == nil {
		s.nodes = s.Fleet.Nodes()
	}
	return s.nodes
}

// TakeErr returns the first read that has failed since the last call. No read is made after one has.
func (s *Snapshot) TakeErr() (err error) {
	err, s.err = s.err, nil
	return err
}

func (s *Snapshot) read(what string, call func(context.Context) error) bool {
	if s.err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(s.ctx, readTimeout)
	defer cancel()
	if err := client.IgnoreNotFound(call(ctx)); err != nil {
		s.err = fmt.Errorf("read %s: %w", what, err)
	}
	return s.err == nil
}

// Residents lists a node's pods anew whenever the watch shows that one has changed.
func (s *Snapshot) Residents(node string) []*corev1.Pod {
	if known, ok := s.residents.Get(node); ok && maps.Equal(versions(known.([]*corev1.Pod)), versions(s.PodsOn(node))) {
		return known.([]*corev1.Pod)
	}
	var list corev1.PodList
	if !s.read("the pods of node "+node, func(ctx context.Context) error {
		return s.live.List(ctx, &list, client.MatchingFields{"spec.nodeName": node})
	}) {
		return nil
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i], list.Items[i].ManagedFields = &list.Items[i], nil
	}
	s.residents.Add(node, pods, time.Minute)
	return pods
}

func versions(pods []*corev1.Pod) map[types.UID]string {
	all := make(map[types.UID]string, len(pods))
	for _, pod := range pods {
		all[pod.UID] = pod.ResourceVersion
	}
	return all
}

// owner returns an object that is not watched, or an empty one.
func owner[T any, Object interface {
	*T
	client.Object
}](s *Snapshot, kind, namespace, name string, trim func(Object)) Object {
	key := kind + " " + namespace + "/" + name
	if known, ok := s.owners.Get(key); ok {
		return known.(Object)
	}
	object := Object(new(T))
	if s.read(key, func(ctx context.Context) error {
		return s.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	}) {
		object.SetManagedFields(nil)
		object.SetAnnotations(nil)
		trim(object)
		s.owners.Add(key, object, ownerAge)
	}
	return object
}

// ReplicaSet returns the one of that name, with only the node of its template.
func (s *Snapshot) ReplicaSet(namespace, name string) *appsv1.ReplicaSet {
	return owner(s, "ReplicaSet", namespace, name, func(o *appsv1.ReplicaSet) {
		o.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: o.Spec.Template.Spec.NodeName}}
	})
}

// Deployment returns the one of that name, without its template.
func (s *Snapshot) Deployment(namespace, name string) *appsv1.Deployment {
	return owner(s, "Deployment", namespace, name, func(o *appsv1.Deployment) { o.Spec.Template = corev1.PodTemplateSpec{} })
}

// Job returns the one of that name, without its template.
func (s *Snapshot) Job(namespace, name string) *batchv1.Job {
	return owner(s, "Job", namespace, name, func(o *batchv1.Job) { o.Spec.Template = corev1.PodTemplateSpec{} })
}

// CSINode returns that of a node.
func (s *Snapshot) CSINode(name string) *storagev1.CSINode {
	return owner(s, "CSINode", "", name, func(*storagev1.CSINode) {})
}

// Machine returns the virtual machine of that name.
func (s *Snapshot) Machine(namespace, name string) *policy.Machine {
	key := policy.MachineKind.Kind + " " + namespace + "/" + name
	if known, ok := s.owners.Get(key); ok {
		return known.(*policy.Machine)
	}
	var machine policy.Machine
	if s.read(key, func(ctx context.Context) error {
		var object unstructured.Unstructured
		object.SetGroupVersionKind(policy.MachineKind)
		if err := s.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &object); err != nil {
			return err
		}
		return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &machine)
	}) {
		s.owners.Add(key, &machine, ownerAge)
	}
	return &machine
}

// LastShutdown is zero if the node has published none, or one that cannot be read.
func (s *Snapshot) LastShutdown(name string) api.Summary {
	var node corev1.Node
	s.read("node "+name, func(ctx context.Context) error { return s.live.Get(ctx, client.ObjectKey{Name: name}, &node) })
	excerpt, _ := api.ParseExcerpt(node.Annotations[api.ReportAnnotation])
	return excerpt.Summary
}

// HasAutoscaler reports whether the cluster autoscaler runs.
func (s *Snapshot) HasAutoscaler() bool {
	return owner(s, "ConfigMap", metav1.NamespaceSystem, policy.AutoscalerStatus, func(o *corev1.ConfigMap) { o.Data = nil }).Name != ""
}

// Claim returns the one of that name.
func (s *Snapshot) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return owner(s, "PersistentVolumeClaim", namespace, name, func(*corev1.PersistentVolumeClaim) {})
}

// Volume returns the one of that name.
func (s *Snapshot) Volume(name string) *corev1.PersistentVolume {
	return owner(s, "PersistentVolume", "", name, func(*corev1.PersistentVolume) {})
}
