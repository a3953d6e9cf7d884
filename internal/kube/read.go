package kube

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// pageTimeout is for each request of a Reader.
const pageTimeout = 30 * time.Second

// Query picks pods as kubectl's flags do.
type Query struct {
	Kubeconfig, Context       string
	Namespace, Node, Selector string
	AllNamespaces             bool
}

// Reader reads a cluster with a user's own credentials, and writes nothing.
type Reader struct {
	query  Query
	server server
}

// NewReader finds credentials as kubectl does. A node's pods are taken from all
// namespaces, unless one is named.
func NewReader(q Query) (*Reader, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = q.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: q.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%w: name manifests with -f, or a cluster with --kubeconfig", ErrUnreachable)
	} else if err != nil {
		return nil, err
	}
	current, _, _ := loader.Namespace() // it fails only as ClientConfig does
	if q.AllNamespaces {
		q.Namespace = ""
	} else if q.Node == "" {
		q.Namespace = cmp.Or(q.Namespace, current)
	}
	config.Timeout, config.WarningHandler = pageTimeout, rest.NoWarnings{}
	s, err := newServer(config)
	return &Reader{q, s}, err
}

// Pods returns those that the query picks, and that have not finished.
func (r *Reader) Pods(ctx context.Context) (pods []*corev1.Pod, err error) {
	options := metav1.ListOptions{LabelSelector: r.query.Selector}
	if r.query.Node != "" {
		options = onNode(r.query.Node, options)
	}
	err = eachItem(ctx, r.server.pods(r.query.Namespace).List, options, func(pod *corev1.Pod) {
		if !podspec.IsFinished(pod) {
			podspec.Slim(pod)
			pods = append(pods, pod)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	return pods, nil
}

// Services returns those of the query's namespaces.
func (r *Reader) Services(ctx context.Context) (services []corev1.Service, err error) {
	err = eachItem(ctx, r.server.services(r.query.Namespace).List, metav1.ListOptions{}, func(s *corev1.Service) {
		services = append(services, corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Annotations: s.Annotations}, Spec: s.Spec})
	})
	if err != nil {
		return nil, fmt.Errorf("list Services: %w", err)
	}
	return services, nil
}

// eachItem asks for 500 at a time.
func eachItem[List runtime.Object, Item any](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, each func(*Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, options, func(object runtime.Object) error {
		if item, ok := any(object).(*Item); ok {
			each(item)
		}
		return nil
	})
}

// Node returns the kubelet's version on the query's node, as in "v1.34.3", and what its
// agent has published.
func (r *Reader) Node(ctx context.Context) (kubeletVersion string, _ NodeSettings, _ error) {
	node, err := r.server.nodes().Get(ctx, r.query.Node)
	if err != nil {
		return "", NodeSettings{}, fmt.Errorf("get the kubelet's version: %w", err)
	}
	return node.Status.NodeInfo.KubeletVersion, NodeSettings{node.Annotations[api.SettingsAnnotation], node.Annotations[api.DurationsAnnotation]}, nil
}

// KubeletConfig returns the /configz of the query's node. It takes nodes/proxy.
func (r *Reader) KubeletConfig(ctx context.Context) ([]byte, error) {
	text, err := r.server.rest.Get().AbsPath("api/v1").Resource("nodes").Name(r.query.Node).SubResource("proxy").Suffix("configz").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("get the kubelet's config through the API server's node proxy: %w", grant{resource: "nodes/proxy"}.explain("get", err))
	}
	return text, nil
}
