// Package standin is an API server on loopback that lists and gets a fixed set of objects.
package standin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	winddown "github.com/winddown-dev/winddown/internal/api/resource"
)

// Object is one of the API's.
type Object interface {
	runtime.Object
	metav1.Object
}

// Server fails its test on any write. It remembers each answer, so that a second run costs it nothing.
type Server struct {
	// Kubeconfig is a file that leads to it.
	Kubeconfig string
	// Forbids, if set, picks the requests that get a 403.
	Forbids func(resource, namespace string) bool

	tb      testing.TB
	scheme  *runtime.Scheme
	kinds   map[string]schema.GroupVersionKind // by resource, as are the objects
	objects map[string][]Object

	mu      sync.Mutex
	answers map[string][]byte
}

var groups = runtime.NewSchemeBuilder(
	corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, coordinationv1.AddToScheme, discoveryv1.AddToScheme, policyv1.AddToScheme, storagev1.AddToScheme,
	func(s *runtime.Scheme) error { winddown.AddToScheme(s); return nil },
)

// Load returns the objects of a file with a List.
func Load(tb testing.TB, file string) *Cluster {
	text, err := os.ReadFile(file)
	require.NoError(tb, err)
	var list corev1.List
	require.NoError(tb, json.Unmarshal(text, &list))
	var c Cluster
	for _, item := range list.Items {
		object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), item.Raw)
		require.NoError(tb, err)
		c.Add(object.(Object))
	}
	return &c
}

// Serve returns a server that has c's objects as they are now.
func (c *Cluster) Serve(tb testing.TB) *Server {
	s := &Server{tb: tb, scheme: runtime.NewScheme(), kinds: map[string]schema.GroupVersionKind{}, objects: map[string][]Object{}, answers: map[string][]byte{}}
	require.NoError(tb, groups.AddToScheme(s.scheme))
	for kind := range s.scheme.AllKnownTypes() {
		s.kinds[strings.ToLower(kind.Kind)+"s"] = kind
	}
	for _, object := range c.objects {
		kinds, _, err := s.scheme.ObjectKinds(object) // a custom resource names its own
		require.NoError(tb, err)
		resource := strings.ToLower(kinds[0].Kind) + "s"
		s.objects[resource] = append(s.objects[resource], object)
	}
	server := httptest.NewServer(s)
	tb.Cleanup(server.Close)
	s.Kubeconfig = Kubeconfig(tb, server.URL)
	return s
}

// Kubeconfig returns a file that leads to a server.
func Kubeconfig(tb testing.TB, url string) string {
	file := filepath.Join(tb.TempDir(), "kubeconfig")
	require.NoError(tb, os.WriteFile(file, fmt.Appendf(nil, `{"current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, url), 0o600))
	return file
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	assert.Equal(s.tb, http.MethodGet, r.Method, r.URL)
	_, path, _ := strings.Cut(r.URL.Path, "/v1/")
	parts, namespace := strings.Split(path, "/"), ""
	if parts[0] == "namespaces" && len(parts) > 2 {
		namespace, parts = parts[1], parts[2:]
	}
	if s.Forbids != nil && s.Forbids(parts[0], namespace) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers[r.RequestURI] == nil {
		_, node, _ := strings.Cut(r.FormValue("fieldSelector"), "spec.nodeName=")
		found := s.find(parts, namespace, node)
		switch {
		case len(parts) == 1:
			s.answers[r.RequestURI] = s.page(parts[0], found, r)
		case len(found) > 0:
			s.answers[r.RequestURI] = s.encode(found[0].DeepCopyObject(), s.kinds[parts[0]])
		default:
			w.WriteHeader(http.StatusNotFound)
			return
		}
	}
	if w.Header().Set("Content-Type", runtime.ContentTypeProtobuf); bytes.HasPrefix(s.answers[r.RequestURI], []byte("{")) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	}
	_, _ = w.Write(s.answers[r.RequestURI])
}

func (s *Server) find(parts []string, namespace, node string) []Object {
	if len(parts) == 1 && namespace == "" && node == "" {
		return s.objects[parts[0]]
	}
	return slices.DeleteFunc(slices.Clone(s.objects[parts[0]]), func(o Object) bool {
		return (namespace != "" && o.GetNamespace() != namespace) || (len(parts) > 1 && o.GetName() != parts[1]) || (node != "" && o.(*corev1.Pod).Spec.NodeName != node)
	})
}

func (s *Server) page(resource string, all []Object, r *http.Request) []byte {
	from, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	limit = cmp.Or(limit, len(all))
	var items []runtime.Object
	for _, object := range all[from:min(len(all), from+limit)] {
		items = append(items, object)
	}
	kind := s.kinds[resource]
	kind.Kind += "List"
	list, err := s.scheme.New(kind)
	assert.NoError(s.tb, err)
	assert.NoError(s.tb, meta.SetList(list, items))
	if from+limit < len(all) {
		list.(metav1.ListInterface).SetContinue(strconv.Itoa(from + limit))
	}
	return s.encode(list, kind)
}

func (s *Server) encode(object runtime.Object, kind schema.GroupVersionKind) []byte {
	var out bytes.Buffer
	if kind.Empty() || kind.Group == winddown.GroupVersion.Group { // it is a custom resource
		assert.NoError(s.tb, json.NewEncoder(&out).Encode(object))
		return out.Bytes()
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	assert.NoError(s.tb, protobuf.NewSerializer(s.scheme, s.scheme).Encode(object, &out))
	return out.Bytes()
}
