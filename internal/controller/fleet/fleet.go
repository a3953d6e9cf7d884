// Package fleet is the cluster as the controller last saw it. Of each object it keeps
// only what a decision about another node needs, and it reads the rest when a node asks.
//
// It touches nothing but the API server, which it reads.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// The indexes of pods, besides that by namespace.
const (
	byNode     = "node"
	byWorkload = "workload"
	// byTrouble has the few pods that a sweep may have to act on, under one key.
	byTrouble = "trouble"
	// byRepulsion has the pods whose anti-affinity reaches beyond their node, under one key.
	byRepulsion = "repulsion"
)

// Fleet reads the informers' stores directly, since a list through the cache would copy
// every object. Nobody modifies what it returns.
type Fleet struct {
	pods, nodes, namespaces, services, slices, budgets toolscache.Indexer

	live              client.Reader
	residents, owners *expiring.LRUExpireCache
}

// New registers its informers with a cache that was made with [CacheOptions], and has not started.
func New(ctx context.Context, informers cache.Informers, live client.Reader) (*Fleet, error) {
	var failed error
	store := func(kind client.Object) toolscache.Indexer {
		informer, err := informers.GetInformer(ctx, kind)
		indexed, ok := informer.(toolscache.SharedIndexInformer)
		if !ok {
			failed = errors.Join(failed, fmt.Errorf("follow %T", kind), err)
			return nil
		}
		return indexed.GetIndexer()
	}
	f := &Fleet{
		pods: store(&corev1.Pod{}), nodes: store(&corev1.Node{}), namespaces: store(&corev1.Namespace{}), services: store(&corev1.Service{}),
		slices: store(&discoveryv1.EndpointSlice{}), budgets: store(&policyv1.PodDisruptionBudget{}),
		live: live, residents: expiring.NewLRUExpireCache(mostResidents), owners: expiring.NewLRUExpireCache(mostOwners),
	}
	if failed != nil {
		return nil, failed
	}
	return f, f.pods.AddIndexers(toolscache.Indexers{
		byNode:      indexPods(func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		byWorkload:  indexPods(podspec.Workload),
		byTrouble:   indexPods(func(pod *corev1.Pod) string { return map[bool]string{true: byTrouble}[mayNeedSweep(pod)] }),
		byRepulsion: indexPods(func(pod *corev1.Pod) string { return map[bool]string{true: byRepulsion}[schedule.RepelsWidely(pod)] }),
	})
}

func indexPods(key func(*corev1.Pod) string) toolscache.IndexFunc {
	return func(object any) ([]string, error) {
		if key := key(object.(*corev1.Pod)); key != "" {
			return []string{key}, nil
		}
		return nil, nil
	}
}

func mayNeedSweep(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || isDebris(pod) || podspec.AwaitsGate(pod)
}

func typed[T any](items []any) []T {
	list := make([]T, len(items))
	for i, item := range items {
		list[i] = item.(T)
	}
	return list
}

func indexed[T any](store toolscache.Indexer, index, key string) []T {
	items, _ := store.ByIndex(index, key) // the index exists
	return typed[T](items)
}

func get[T any](store toolscache.Indexer, key string) *T {
	item, _, _ := store.GetByKey(key) // a store in memory does not fail
	object, _ := item.(*T)
	return object
}

// Nodes returns all of them, in no order.
func (f *Fleet) Nodes() []*corev1.Node { return typed[*corev1.Node](f.nodes.List()) }

// Namespaces returns all of them, in no order.
func (f *Fleet) Namespaces() []*corev1.Namespace {
	return typed[*corev1.Namespace](f.namespaces.List())
}

// Repellers returns the pods whose anti-affinity reaches beyond their node.
func (f *Fleet) Repellers() []*corev1.Pod {
	return indexed[*corev1.Pod](f.pods, byRepulsion, byRepulsion)
}

// Node returns nil for one that is not known.
func (f *Fleet) Node(name string) *corev1.Node { return get[corev1.Node](f.nodes, name) }

// NodeIsReady is false for one that is not known.
func (f *Fleet) NodeIsReady(name string) bool {
	node := f.Node(name)
	return node != nil && nodespec.IsReady(node)
}

// Pod returns nil for one that is not known.
func (f *Fleet) Pod(name client.ObjectKey) *corev1.Pod { return get[corev1.Pod](f.pods, name.String()) }

// PodsOn returns those of a node.
func (f *Fleet) PodsOn(node string) []*corev1.Pod { return indexed[*corev1.Pod](f.pods, byNode, node) }

// PodsIn returns those of a namespace.
func (f *Fleet) PodsIn(namespace string) []*corev1.Pod {
	return indexed[*corev1.Pod](f.pods, toolscache.NamespaceIndex, namespace)
}

// Troubled returns the pods that are terminating, were ended by a kubelet's node shutdown, or wait for their gate.
func (f *Fleet) Troubled() []*corev1.Pod { return indexed[*corev1.Pod](f.pods, byTrouble, byTrouble) }

// Services returns those of a namespace.
func (f *Fleet) Services(namespace string) []*corev1.Service {
	return indexed[*corev1.Service](f.services, toolscache.NamespaceIndex, namespace)
}

// EndpointSlices returns those of a namespace.
func (f *Fleet) EndpointSlices(namespace string) []*discoveryv1.EndpointSlice {
	return indexed[*discoveryv1.EndpointSlice](f.slices, toolscache.NamespaceIndex, namespace)
}

// Budgets returns the disruption budgets of a namespace.
func (f *Fleet) Budgets(namespace string) []*policyv1.PodDisruptionBudget {
	return indexed[*policyv1.PodDisruptionBudget](f.budgets, toolscache.NamespaceIndex, namespace)
}

// Siblings returns the other pods of pod's workload, in no order.
func (f *Fleet) Siblings(pod *PodDigest) (siblings []*PodDigest) {
	for _, other := range indexed[*corev1.Pod](f.pods, byWorkload, pod.Workload) {
		if other.UID != pod.UID {
			siblings = append(siblings, DigestPod(other))
		}
	}
	return siblings
}

// HasSibling reports whether pod's workload has another pod that runs on.
func (f *Fleet) HasSibling(pod *corev1.Pod) bool {
	return slices.ContainsFunc(indexed[*corev1.Pod](f.pods, byWorkload, podspec.Workload(pod)), func(other *corev1.Pod) bool {
		return other.UID != pod.UID && other.Status.Phase == corev1.PodRunning && other.DeletionTimestamp == nil
	})
}
