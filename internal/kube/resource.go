package kube

import (
	"context"
	"net/http"
	"path"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// groups are those whose objects winddown reads or writes. client-go's typed clients
// would link in every group of Kubernetes, which doubles the build. To call another
// resource, add its group here and a method like those below.
var groups = runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, coordinationv1.AddToScheme, discoveryv1.AddToScheme, policyv1.AddToScheme, admissionv1.AddToScheme)

// server is a connection to the API server.
type server struct{ rest *rest.RESTClient }

func newServer(config *rest.Config) (server, error) {
	scheme := runtime.NewScheme()
	if err := groups.AddToScheme(scheme); err != nil {
		return server{}, err
	}
	// A wave patches all its pods at once, and their number is bounded.
	config.QPS, config.UserAgent, config.WarningHandler = -1, manager, rest.NoWarnings{}
	config.GroupVersion, config.NegotiatedSerializer = &corev1.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return server{client}, err
}

func (s server) pods(namespace string) resource[*corev1.Pod, *corev1.PodList] {
	return resourceAt[corev1.Pod, corev1.PodList](s, "api/v1", namespace, "pods")
}

func (s server) nodes() resource[*corev1.Node, *corev1.NodeList] {
	return resourceAt[corev1.Node, corev1.NodeList](s, "api/v1", "", "nodes")
}

func (s server) services(namespace string) resource[*corev1.Service, *corev1.ServiceList] {
	return resourceAt[corev1.Service, corev1.ServiceList](s, "api/v1", namespace, "services")
}

func (s server) endpoints(namespace string) resource[*corev1.Endpoints, *corev1.EndpointsList] { //nolint:staticcheck // a kubelet may not read EndpointSlices
	return resourceAt[corev1.Endpoints, corev1.EndpointsList](s, "api/v1", namespace, "endpoints") //nolint:staticcheck // as above
}

func (s server) deployments(namespace string) resource[*appsv1.Deployment, *appsv1.DeploymentList] {
	return resourceAt[appsv1.Deployment, appsv1.DeploymentList](s, "apis/apps/v1", namespace, "deployments")
}

func (s server) claims(namespace string) resource[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList] {
	return resourceAt[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList](s, "api/v1", namespace, "persistentvolumeclaims")
}

func (s server) volumes() resource[*corev1.PersistentVolume, *corev1.PersistentVolumeList] {
	return resourceAt[corev1.PersistentVolume, corev1.PersistentVolumeList](s, "api/v1", "", "persistentvolumes")
}

func (s server) budgets(namespace string) resource[*policyv1.PodDisruptionBudget, *policyv1.PodDisruptionBudgetList] {
	return resourceAt[policyv1.PodDisruptionBudget, policyv1.PodDisruptionBudgetList](s, "apis/policy/v1", namespace, "poddisruptionbudgets")
}

func (s server) leases(namespace string) resource[*coordinationv1.Lease, *coordinationv1.LeaseList] {
	return resourceAt[coordinationv1.Lease, coordinationv1.LeaseList](s, "apis/coordination.k8s.io/v1", namespace, "leases")
}

func (s server) endpointSlices(namespace string) resource[*discoveryv1.EndpointSlice, *discoveryv1.EndpointSliceList] {
	return resourceAt[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList](s, "apis/discovery.k8s.io/v1", namespace, "endpointslices")
}

func (s server) replicaSets(namespace string) resource[*appsv1.ReplicaSet, *appsv1.ReplicaSetList] {
	return resourceAt[appsv1.ReplicaSet, appsv1.ReplicaSetList](s, "apis/apps/v1", namespace, "replicasets")
}

func (s server) jobs(namespace string) resource[*batchv1.Job, *batchv1.JobList] {
	return resourceAt[batchv1.Job, batchv1.JobList](s, "apis/batch/v1", namespace, "jobs")
}

// resource is the objects of one kind in one namespace, or in all if that is empty.
type resource[Object, List runtime.Object] struct {
	grant     grant
	request   func(verb string) *rest.Request
	newObject func() Object
	newList   func() List
}

type pointerTo[T any] interface {
	*T
	runtime.Object
}

func resourceAt[T, L any, Object pointerTo[T], List pointerTo[L]](s server, groupPath, namespace, plural string) resource[Object, List] {
	group := path.Base(path.Dir(groupPath))
	if group == "api" {
		group = corev1.GroupName
	}
	return resource[Object, List]{
		grant: grant{group, plural, namespace},
		request: func(verb string) *rest.Request {
			return s.rest.Verb(verb).UseProtobufAsDefault().AbsPath(groupPath).NamespaceIfScoped(namespace, namespace != "").Resource(plural)
		},
		newObject: func() Object { return new(T) },
		newList:   func() List { return new(L) },
	}
}

func (r resource[Object, _]) send(ctx context.Context, request *rest.Request) (Object, error) {
	object := r.newObject()
	return object, request.Do(ctx).Into(object)
}

func (r resource[Object, _]) write(verb string) *rest.Request {
	return r.request(verb).Param("fieldManager", manager)
}

func (r resource[Object, _]) Get(ctx context.Context, name string) (Object, error) {
	object, err := r.send(ctx, r.request(http.MethodGet).Name(name))
	return object, r.grant.explain("get", err)
}

func (r resource[Object, _]) Create(ctx context.Context, object Object) (Object, error) {
	return r.send(ctx, r.write(http.MethodPost).Body(object))
}

// Update fails with a conflict if the object has changed since it was read.
func (r resource[Object, _]) Update(ctx context.Context, name string, object Object) (Object, error) {
	return r.send(ctx, r.write(http.MethodPut).Name(name).Body(object))
}

func (r resource[_, _]) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, subresource ...string) error {
	return r.write(http.MethodPatch).SetHeader("Content-Type", string(kind)).Name(name).SubResource(subresource...).Body(patch).Do(ctx).Error()
}

func (r resource[_, _]) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	return r.request(http.MethodDelete).Name(name).Body(&options).Do(ctx).Error()
}

func (r resource[_, List]) List(ctx context.Context, options metav1.ListOptions) (List, error) {
	list := r.newList()
	return list, r.grant.explain("list", r.query(options).Do(ctx).Into(list))
}

func (r resource[_, _]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	w, err := r.query(options).Watch(ctx)
	return w, r.grant.explain("watch", err)
}

func (r resource[_, _]) query(options metav1.ListOptions) *rest.Request {
	timeout := time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second
	return r.request(http.MethodGet).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Timeout(timeout)
}
