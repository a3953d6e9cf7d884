package inventory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winddown-dev/winddown/internal/kube"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// Watch follows the pods of this node, and of no other.
type Watch struct {
	client   *kube.Client
	informer atomic.Pointer[informer]
	changed  chan struct{}
	deleted  chan *corev1.Pod
	log      *zap.Logger
	// problem is why the API server was last not reached. It is empty if it was.
	problem atomic.Pointer[string]
}

// informer follows the pods of one node.
type informer struct {
	node       string
	store      toolscache.Store
	controller toolscache.Controller
}

// listThenWatch starts from a plain list, which the API server answers from its
// cache. A streamed one has to wait for etcd, and one node's pods are few.
type listThenWatch struct{ *toolscache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// NewWatch returns a Watch, which knows no pods until it is Run.
func NewWatch(c *kube.Client, log *zap.Logger) *Watch {
	return &Watch{client: c, log: log, changed: make(chan struct{}, 1), deleted: make(chan *corev1.Pod, 256)}
}

func (w *Watch) newInformer() *informer {
	c := w.client
	in := &informer{node: c.NodeName()}
	notify := func() { clock.Nudge(w.changed) }
	in.store, in.controller = toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType: &corev1.Pod{},
		Transform: func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				podspec.Slim(pod)
			}
			return object, nil
		},
		ListerWatcher: listThenWatch{&toolscache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return request(c, w, func(a kube.API) (*corev1.PodList, error) { return a.Core.Pods("").List(ctx, onNode(in.node, options)) })
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return request(c, w, func(a kube.API) (watch.Interface, error) { return a.Core.Pods("").Watch(ctx, onNode(in.node, options)) })
			},
		}},
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { notify() },
			UpdateFunc: func(before, after any) {
				w.noteDeletion(before.(*corev1.Pod), after.(*corev1.Pod))
				notify()
			},
			DeleteFunc: func(any) { notify() },
		},
	})
	return in
}

// request makes one of the watch's calls, and logs only a change of fortune.
func request[T any](c *kube.Client, w *Watch, f func(kube.API) (T, error)) (result T, err error) {
	a, err := c.Unbounded()
	if err == nil {
		result, err = f(a)
	}
	var problem string
	if err != nil {
		problem = kube.RootCause(err).Error()
	}
	switch before := w.problem.Swap(&problem); {
	case before != nil && *before == problem:
	case err != nil:
		w.log.Warn("cannot watch this node's pods; going by the specs on disk", zap.Error(err))
	default:
		w.log.Info("watching this node's pods", zap.String("node", a.Node))
	}
	return result, err
}

func onNode(node string, options metav1.ListOptions) metav1.ListOptions {
	options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
	return options
}

// Run watches until ctx ends, through any outage. It starts again if the node
// turns out to have another name.
func (w *Watch) Run(ctx context.Context) {
	for ctx.Err() == nil {
		in := w.newInformer()
		w.informer.Store(in)
		named, cancel := context.WithCancel(ctx)
		var wg sync.WaitGroup
		wg.Go(func() { in.controller.RunWithContext(named) })
		_ = wait.PollUntilContextCancel(ctx, 2*time.Second, false, func(context.Context) (bool, error) { // fails only when ctx ends
			return w.client.NodeName() != in.node, nil
		})
		cancel()
		wg.Wait()
	}
}

// Changed receives after a pod has changed.
func (w *Watch) Changed() <-chan struct{} { return w.changed }

// Deleted receives each pod whose deletion has just begun. What nobody takes is lost.
func (w *Watch) Deleted() <-chan *corev1.Pod { return w.deleted }

func (w *Watch) noteDeletion(before, after *corev1.Pod) {
	if before.DeletionTimestamp == nil && after.DeletionTimestamp != nil {
		select {
		case w.deleted <- after:
		default:
		}
	}
}

// Connected reports whether the watch's last call succeeded.
func (w *Watch) Connected() bool {
	problem := w.problem.Load()
	return problem != nil && *problem == ""
}

// Pods returns the pods as last seen, and whether they have been seen at all.
func (w *Watch) Pods() ([]*corev1.Pod, bool) {
	in := w.informer.Load()
	if in == nil {
		return nil, false
	}
	synced := in.controller.HasSynced()
	var pods []*corev1.Pod
	for _, item := range in.store.List() {
		if pod, ok := item.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods, synced
}

// ListOnce lists this node's pods once. It is false if that failed.
func ListOnce(ctx context.Context, c *kube.Client) (pods []*corev1.Pod, ok bool) {
	err := c.Call(ctx, func(ctx context.Context, a kube.API) error {
		list, err := a.Core.Pods("").List(ctx, onNode(a.Node, metav1.ListOptions{}))
		if err != nil {
			return err
		}
		for i := range list.Items {
			pods = append(pods, &list.Items[i])
		}
		return nil
	})
	return pods, err == nil
}
