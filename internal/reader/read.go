// Package reader reads a cluster for the commands, with a user's own credentials.
//
// It touches the API server, and writes nothing.
package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// pageTimeout is for each request.
const pageTimeout = 30 * time.Second

// ErrNoKubeconfig matches when no cluster is named or found.
var ErrNoKubeconfig = errors.New("no kubeconfig was found: name one with --kubeconfig")

// Query picks pods as kubectl's flags do.
type Query struct {
	Kubeconfig, Context       string
	Namespace, Node, Selector string
	AllNamespaces             bool
}

// Reader answers one query.
type Reader struct {
	// Config is the connection that the query names.
	Config *rest.Config
	query  Query
	api    kubernetes.Interface
}

// New finds credentials as kubectl does. A node's pods are taken from all namespaces,
// unless one is named.
func New(q Query) (*Reader, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = q.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: q.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoKubeconfig
	} else if err != nil {
		return nil, err
	}
	current, _, _ := loader.Namespace() // it fails only as ClientConfig does
	if q.AllNamespaces {
		q.Namespace = ""
	} else if q.Node == "" {
		q.Namespace = cmp.Or(q.Namespace, current)
	}
	config.Timeout = pageTimeout
	clients, err := kubernetes.NewForConfig(kube.Configure(config))
	return &Reader{config, q, clients}, err
}

// Pods returns those that the query picks, and that have not finished.
func (r *Reader) Pods(ctx context.Context) (pods []*corev1.Pod, err error) {
	options := metav1.ListOptions{LabelSelector: r.query.Selector}
	if r.query.Node != "" {
		options.FieldSelector = onNode(r.query.Node)
	}
	err = eachItem(ctx, r.api.CoreV1().Pods(r.query.Namespace).List, options, func(pod *corev1.Pod) {
		if !podspec.IsFinished(pod) {
			podspec.Slim(pod)
			pods = append(pods, pod)
		}
	})
	if err != nil {
		return nil, failed("list pods", err)
	}
	return pods, nil
}

// failed names the right that is missing, if one is. action begins with a verb and a resource.
func failed(action string, err error) error {
	if words := strings.Fields(action); apierrors.IsForbidden(err) {
		return fmt.Errorf("%s: grant the verb %q on the resource %q: %w", action, words[0], words[1], err)
	}
	return fmt.Errorf("%s: %w", action, err)
}

func onNode(node string) string { return fields.OneTermEqualSelector("spec.nodeName", node).String() }

// Services returns those of the query's namespaces.
func (r *Reader) Services(ctx context.Context) (services []corev1.Service, err error) {
	err = eachItem(ctx, r.api.CoreV1().Services(r.query.Namespace).List, metav1.ListOptions{}, func(s *corev1.Service) {
		services = append(services, corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Annotations: s.Annotations}, Spec: s.Spec})
	})
	if err != nil {
		return nil, failed("list services", err)
	}
	return services, nil
}

// lister is the List of a typed client.
type lister[List runtime.Object] = func(context.Context, metav1.ListOptions) (List, error)

// eachItem asks for 500 at a time.
func eachItem[List runtime.Object, Item any](ctx context.Context, list lister[List], options metav1.ListOptions, each func(*Item)) error {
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

// Node returns the query's node.
func (r *Reader) Node(ctx context.Context) (*corev1.Node, error) {
	node, err := r.api.CoreV1().Nodes().Get(ctx, r.query.Node, metav1.GetOptions{})
	if err != nil {
		return nil, failed("get nodes "+r.query.Node, err)
	}
	return node, nil
}

// EachNode calls each with the query's node, or else with every node that its selector picks.
func (r *Reader) EachNode(ctx context.Context, each func(*corev1.Node)) error {
	if r.query.Node != "" {
		node, err := r.Node(ctx)
		if err == nil {
			each(node)
		}
		return err
	} else if err := eachItem(ctx, r.api.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: r.query.Selector}, each); err != nil {
		return failed("list nodes", err)
	}
	return nil
}

// KubeletConfig returns the /configz of the query's node.
func (r *Reader) KubeletConfig(ctx context.Context) ([]byte, error) {
	text, err := r.api.CoreV1().RESTClient().Get().Resource("nodes").Name(r.query.Node).SubResource("proxy").Suffix("configz").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("get the kubelet's config, which takes the right to get nodes/proxy: %w", err)
	}
	return text, nil
}
