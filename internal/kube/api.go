package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
)

// API has the clients that a node's own credentials are good for.
type API struct {
	Core         coreclient.CoreV1Interface
	Coordination coordinationclient.CoordinationV1Interface
	// Winddown is for winddown's own resources.
	Winddown client.WithWatch
	// Node is the name of the node that the client acts for.
	Node string
}

// AsWinddown are the options of each patch, by which winddown knows its own fields again.
var AsWinddown = metav1.PatchOptions{FieldManager: api.Manager}

// Configure sets what all of winddown's connections share. There is no rate limit, since a
// wave patches all its pods at once, and their number is bounded.
func Configure(config *rest.Config) *rest.Config {
	config.QPS, config.UserAgent, config.WarningHandler, config.WarningHandlerWithContext = -1, api.Manager, rest.NoWarnings{}, rest.NoWarnings{}
	return config
}

func newAPI(config *rest.Config, node string) (API, error) {
	transport, err := rest.HTTPClientFor(Configure(config))
	if err != nil {
		return API{}, err
	}
	core, coreErr := coreclient.NewForConfigAndClient(config, transport)
	coordination, coordinationErr := coordinationclient.NewForConfigAndClient(config, transport)
	own, ownErr := NewOwnClient(config, transport)
	return API{core, coordination, own, node}, errors.Join(coreErr, coordinationErr, ownErr)
}

// NewOwnClient returns one for winddown's own resources. transport may be nil.
func NewOwnClient(config *rest.Config, transport *http.Client) (client.WithWatch, error) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil) // discovery would cost a shutdown its time
	resource.AddToScheme(scheme)
	mapper.Add(resource.GroupVersion.WithKind("NodeShutdown"), meta.RESTScopeRoot)
	mapper.Add(resource.GroupVersion.WithKind("Roll"), meta.RESTScopeRoot)
	return client.NewWithWatch(config, client.Options{HTTPClient: transport, Scheme: scheme, Mapper: mapper})
}

// Node returns the client's own. It is empty if there is an error.
func (c *Client) Node(ctx context.Context) (*corev1.Node, error) {
	node := &corev1.Node{}
	err := c.Call(ctx, func(ctx context.Context, a API) error {
		found, err := a.Core.Nodes().Get(ctx, a.Node, metav1.GetOptions{})
		if err == nil {
			node = found
		}
		return err
	})
	return node, err
}

// Encode returns the JSON of a patch, which holds only plain data.
func Encode[T any](patch T) []byte {
	data, _ := json.Marshal(patch)
	return data
}
