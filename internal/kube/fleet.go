package kube

import (
	"context"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/winddown-dev/winddown/internal/clock"
)

const pageSize = 500

// Fleet follows all pods and Nodes of a cluster. It keeps only a digest of each,
// and never holds more than a page of whole ones.
type Fleet struct {
	pods, nodes cache.Indexer
	controllers []cache.Controller
	surges      chan struct{}
	log         *zap.Logger
}

// NewFleet calls gone with the last digest of each pod that is removed.
func (c *Client) NewFleet(gone func(*PodDigest), log *zap.Logger) (*Fleet, error) {
	a, err := c.connect()
	if err != nil {
		return nil, err
	}
	f := &Fleet{log: log, surges: make(chan struct{}, 1)}
	changed := func(pod *PodDigest) {
		if pod.Surging() {
			clock.Nudge(f.surges)
		}
	}
	f.pods = follow(f, a.pods(""), DigestPod, changed, gone, cache.Indexers{
		"surging": func(pod any) ([]string, error) {
			if pod.(*PodDigest).Surging() {
				return []string{"yes"}, nil
			}
			return nil, nil
		},
		"workload": func(pod any) ([]string, error) { return []string{pod.(*PodDigest).Workload}, nil },
	})
	f.nodes = follow(f, a.nodes(), DigestNode, func(*NodeDigest) {}, func(*NodeDigest) {}, cache.Indexers{})
	return f, nil
}

func follow[List, Object, Digest runtime.Object](f *Fleet, objects resource[Object, List], digest func(Object) Digest, changed, gone func(Digest), indexers cache.Indexers) cache.Indexer {
	var kind Digest
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind, Indexers: indexers,
		ListerWatcher: listThenWatch{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				list, err := listDigests(ctx, objects, digest)
				if err != nil && ctx.Err() == nil {
					f.log.Warn("cannot list the cluster yet", zap.Error(err))
				}
				return list, err
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				w, err := objects.Watch(ctx, options)
				if err != nil {
					return nil, err
				}
				return watch.Filter(w, func(e watch.Event) (watch.Event, bool) {
					if object, ok := e.Object.(Object); ok {
						e.Object = digest(object)
					}
					return e, true
				}), nil
			},
		}},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { changed(object.(Digest)) },
			UpdateFunc: func(_, object any) { changed(object.(Digest)) },
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				if d, ok := object.(Digest); ok {
					gone(d)
				}
			},
		},
	})
	f.controllers = append(f.controllers, controller)
	return store.(cache.Indexer)
}

// listDigests asks for no version, since the API server would ignore the limit.
func listDigests[List, Object, Digest runtime.Object](ctx context.Context, objects resource[Object, List], digest func(Object) Digest) (runtime.Object, error) {
	var all internalversion.List
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := objects.List(ctx, options)
		if err != nil {
			return nil, err
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			all.Items = append(all.Items, digest(item.(Object)))
			return nil
		}); err != nil {
			return nil, err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		if all.ResourceVersion, options.Continue = list.GetResourceVersion(), list.GetContinue(); options.Continue == "" {
			return &all, nil
		}
	}
}

// Run follows the cluster until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, c := range f.controllers {
		wg.Go(func() { c.RunWithContext(ctx) })
	}
	wg.Wait()
}

// Synced reports whether everything has been listed once.
func (f *Fleet) Synced() bool { return f.controllers[0].HasSynced() && f.controllers[1].HasSynced() }

func typed[T any](items []any) []T {
	list := make([]T, len(items))
	for i, item := range items {
		list[i] = item.(T)
	}
	return list
}

// Pods returns all of them, in no order.
func (f *Fleet) Pods() []*PodDigest { return typed[*PodDigest](f.pods.List()) }

// Nodes returns all of them, in no order.
func (f *Fleet) Nodes() []*NodeDigest { return typed[*NodeDigest](f.nodes.List()) }

// NodeIsReady is false for one that is not known.
func (f *Fleet) NodeIsReady(name string) bool {
	node, ok, _ := f.nodes.GetByKey(name) // a store in memory does not fail
	return ok && node.(*NodeDigest).Ready
}

// Siblings returns the other pods of pod's workload, in no order.
func (f *Fleet) Siblings(pod *PodDigest) []*PodDigest {
	items, _ := f.pods.ByIndex("workload", pod.Workload) // the index exists
	return slices.DeleteFunc(typed[*PodDigest](items), func(other *PodDigest) bool { return other.UID == pod.UID })
}

// HasSibling reports whether pod's workload has another pod that runs on.
func (f *Fleet) HasSibling(pod *corev1.Pod) bool {
	return slices.ContainsFunc(f.Siblings(DigestPod(pod)), func(other *PodDigest) bool {
		return other.Phase == corev1.PodRunning && other.DeletionTimestamp == nil
	})
}

// Surging returns the pods whose surge is asked for or under way.
func (f *Fleet) Surging() []*PodDigest {
	items, _ := f.pods.ByIndex("surging", "yes") // the index exists
	return typed[*PodDigest](items)
}

// SurgeChanged receives after one of those pods has changed.
func (f *Fleet) SurgeChanged() <-chan struct{} { return f.surges }
