package fleet

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// CacheOptions have a cache slim each object as it arrives. The cache's own transform would
// come too late: before Kubernetes 1.34 it follows a list that holds every pod whole.
func CacheOptions() cache.Options {
	slimmer := newSlimmer()
	return cache.Options{
		SyncPeriod: new(time.Duration(0)),
		NewInformer: func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return toolscache.NewSharedIndexInformer(slimmed(toolscache.ToListerWatcherWithContext(source), slimmer.slim), kind, resync, indexers)
		},
	}
}

// paged lists page by page, and does not ask for a streamed list.
type paged struct{ *toolscache.ListWatch }

func (paged) IsWatchListSemanticsUnSupported() bool { return true }

func slimmed(source toolscache.ListerWatcherWithContext, slim func(runtime.Object) runtime.Object) paged {
	return paged{&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			var all internalversion.List
			pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				page, err := source.ListWithContext(ctx, options)
				if list, notList := meta.ListAccessor(page); err == nil && notList == nil {
					all.ResourceVersion = list.GetResourceVersion()
				}
				return page, err
			})
			pages.PageBufferSize = 1
			// It asks for no version, since the API server would then ignore the limit.
			err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
				all.Items = append(all.Items, slim(item))
				return nil
			})
			return &all, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			changes, err := source.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(changes, func(e watch.Event) (watch.Event, bool) {
				if e.Type != watch.Bookmark {
					e.Object = slim(e.Object)
				}
				return e, true
			}), nil
		},
	}}
}
