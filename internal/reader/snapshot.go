package reader

import (
	"cmp"
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/policy"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// Snapshot is the cluster for one check, as package policy wants it. It asks the API server
// each question as it comes, unless [Snapshot.Preload] has the answer. After a read has
// failed its answers are empty, and [Snapshot.Err] says why.
type Snapshot struct {
	ctx   context.Context //nolint:containedctx // the policy that reads it does no I/O of its own
	api   kubernetes.Interface
	err   error
	nodes []*corev1.Node

	podsByNode, podsByNamespace, services, slices, budgets shelf
	sets, deployments, jobs, claims, volumes, csiNodes     shelf

	// Each of these is nil until it has been read.
	repellers     []*corev1.Pod
	namespaces    []*corev1.Namespace
	hasAutoscaler *bool
}

// Snapshot lists the Nodes. The snapshot is good until ctx ends.
func (r *Reader) Snapshot(ctx context.Context) *Snapshot {
	s := &Snapshot{ctx: ctx, api: r.api}
	s.note("list nodes", eachItem(ctx, r.api.CoreV1().Nodes().List, metav1.ListOptions{}, func(n *corev1.Node) {
		nodespec.Slim(n)
		s.nodes = append(s.nodes, new(*n)) // a copy lets go of the page
	}))
	return s
}

// Err returns the first read that failed.
func (s *Snapshot) Err() error { return cmp.Or(s.err, s.ctx.Err()) }

func (s *Snapshot) note(action string, err error) {
	if s.err == nil && err != nil {
		s.err = failed(action, err)
	}
}

// Preload lists the whole cluster, which is quicker if many nodes are to be checked. What
// the credentials may not list is left to be read as it is needed.
func (s *Snapshot) Preload() {
	core, apps := s.api.CoreV1(), s.api.AppsV1()
	s.repellers = []*corev1.Pod{}
	stock(s, "pods", core.Pods("").List, func(pod *corev1.Pod) { trimPod(pod); s.noteRepeller(pod) }, label[*corev1.Pod]{&s.podsByNode, nodeOf}, byNamespace[*corev1.Pod](&s.podsByNamespace))
	if s.podsByNode == nil {
		s.repellers = nil
	}
	stock(s, "csinodes", s.api.StorageV1().CSINodes().List, nil, byName[*storagev1.CSINode](&s.csiNodes))
	stock(s, "services", core.Services("").List, nil, byNamespace[*corev1.Service](&s.services))
	stock(s, "endpointslices", s.api.DiscoveryV1().EndpointSlices("").List, nil, byNamespace[*discoveryv1.EndpointSlice](&s.slices))
	stock(s, "poddisruptionbudgets", s.api.PolicyV1().PodDisruptionBudgets("").List, nil, byNamespace[*policyv1.PodDisruptionBudget](&s.budgets))
	stock(s, "replicasets", apps.ReplicaSets("").List, func(o *appsv1.ReplicaSet) { trimTemplate(&o.Spec.Template) }, byName[*appsv1.ReplicaSet](&s.sets))
	stock(s, "deployments", apps.Deployments("").List, func(o *appsv1.Deployment) { trimTemplate(&o.Spec.Template) }, byName[*appsv1.Deployment](&s.deployments))
	stock(s, "jobs", s.api.BatchV1().Jobs("").List, func(o *batchv1.Job) { trimTemplate(&o.Spec.Template) }, byName[*batchv1.Job](&s.jobs))
	stock(s, "persistentvolumeclaims", core.PersistentVolumeClaims("").List, nil, byName[*corev1.PersistentVolumeClaim](&s.claims))
	stock(s, "persistentvolumes", core.PersistentVolumes().List, nil, byName[*corev1.PersistentVolume](&s.volumes))
}

func nodeOf(pod *corev1.Pod) string { return pod.Spec.NodeName }

func trimTemplate(t *corev1.PodTemplateSpec) {
	*t = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: t.Spec.NodeName}}
}

// trimPod drops what bears neither on a pod's stop nor on where its replacement may run.
func trimPod(pod *corev1.Pod) {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i, s := range statuses {
			statuses[i] = corev1.ContainerStatus{Name: s.Name, State: s.State, Ready: s.Ready, Started: s.Started, RestartCount: s.RestartCount}
		}
	}
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; v.Projected != nil {
			v.Projected.Sources = nil
		}
	}
}

// Nodes returns all of them.
func (s *Snapshot) Nodes() []*corev1.Node { return s.nodes }

// Residents returns the pods of a node.
func (s *Snapshot) Residents(node string) []*corev1.Pod { return s.PodsOn(node) }

// PodsOn returns those of a node.
func (s *Snapshot) PodsOn(node string) []*corev1.Pod {
	return listFrom[corev1.Pod](s, "pods", s.podsByNode, node, s.api.CoreV1().Pods("").List, metav1.ListOptions{FieldSelector: onNode(node)})
}

// PodsIn returns those of a namespace.
func (s *Snapshot) PodsIn(namespace string) []*corev1.Pod {
	return listFrom[corev1.Pod](s, "pods", s.podsByNamespace, namespace, s.api.CoreV1().Pods(namespace).List, metav1.ListOptions{})
}

// Repellers has to read every pod of the cluster, and keeps few.
func (s *Snapshot) Repellers() []*corev1.Pod {
	if s.repellers == nil && s.err == nil {
		s.repellers = []*corev1.Pod{}
		s.note("list pods", eachItem(s.ctx, s.api.CoreV1().Pods("").List, metav1.ListOptions{}, s.noteRepeller))
	}
	return s.repellers
}

func (s *Snapshot) noteRepeller(pod *corev1.Pod) {
	if schedule.RepelsWidely(pod) {
		s.repellers = append(s.repellers, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace}, Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName, Affinity: pod.Spec.Affinity}})
	}
}

// Namespaces returns all of them.
func (s *Snapshot) Namespaces() []*corev1.Namespace {
	if s.namespaces == nil {
		s.namespaces = listFrom[corev1.Namespace](s, "namespaces", nil, "", s.api.CoreV1().Namespaces().List, metav1.ListOptions{})
	}
	return s.namespaces
}

// CSINode returns that of a node.
func (s *Snapshot) CSINode(name string) *storagev1.CSINode {
	return getFrom(s, "csinodes", s.csiNodes, "", name, s.api.StorageV1().CSINodes().Get)
}

// Machine returns the virtual machine of that name.
func (s *Snapshot) Machine(namespace, name string) *policy.Machine {
	const resource = "virtualmachineinstances"
	var machine policy.Machine
	if s.err != nil {
		return &machine
	}
	request := s.api.CoreV1().RESTClient().Get().AbsPath("apis", policy.MachineKind.GroupVersion().String()).Namespace(namespace).Resource(resource).Name(name)
	if text, err := request.SetHeader("Accept", "application/json").DoRaw(s.ctx); err == nil {
		s.note("unpack "+resource, json.Unmarshal(text, &machine))
	} else if !apierrors.IsNotFound(err) {
		s.note("get "+resource+" "+name, err)
	}
	return &machine
}

// HasAutoscaler is false if the credentials may not tell, which counts on less.
func (s *Snapshot) HasAutoscaler() bool {
	if s.hasAutoscaler == nil {
		_, err := s.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(s.ctx, policy.AutoscalerStatus, metav1.GetOptions{})
		if s.hasAutoscaler = new(err == nil); !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			s.note("get configmaps "+policy.AutoscalerStatus, err)
		}
	}
	return *s.hasAutoscaler
}

// ControllerLeases returns those of winddown's controller, in whichever namespace it runs.
func (s *Snapshot) ControllerLeases() []*coordinationv1.Lease {
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", api.ControllerLease).String()}
	return listFrom[coordinationv1.Lease](s, "leases", nil, "", s.api.CoordinationV1().Leases("").List, named)
}

// Services returns those of a namespace.
func (s *Snapshot) Services(namespace string) []*corev1.Service {
	return listFrom[corev1.Service](s, "services", s.services, namespace, s.api.CoreV1().Services(namespace).List, metav1.ListOptions{})
}

// EndpointSlices returns those of a namespace.
func (s *Snapshot) EndpointSlices(namespace string) []*discoveryv1.EndpointSlice {
	return listFrom[discoveryv1.EndpointSlice](s, "endpointslices", s.slices, namespace, s.api.DiscoveryV1().EndpointSlices(namespace).List, metav1.ListOptions{})
}

// Budgets returns the disruption budgets of a namespace.
func (s *Snapshot) Budgets(namespace string) []*policyv1.PodDisruptionBudget {
	return listFrom[policyv1.PodDisruptionBudget](s, "poddisruptionbudgets", s.budgets, namespace, s.api.PolicyV1().PodDisruptionBudgets(namespace).List, metav1.ListOptions{})
}

// Job returns the one of that name.
func (s *Snapshot) Job(namespace, name string) *batchv1.Job {
	return getFrom(s, "jobs", s.jobs, namespace, name, s.api.BatchV1().Jobs(namespace).Get)
}

// ReplicaSet returns the one of that name.
func (s *Snapshot) ReplicaSet(namespace, name string) *appsv1.ReplicaSet {
	return getFrom(s, "replicasets", s.sets, namespace, name, s.api.AppsV1().ReplicaSets(namespace).Get)
}

// Deployment returns the one of that name.
func (s *Snapshot) Deployment(namespace, name string) *appsv1.Deployment {
	return getFrom(s, "deployments", s.deployments, namespace, name, s.api.AppsV1().Deployments(namespace).Get)
}

// Claim returns the one of that name.
func (s *Snapshot) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return getFrom(s, "persistentvolumeclaims", s.claims, namespace, name, s.api.CoreV1().PersistentVolumeClaims(namespace).Get)
}

// Volume returns the one of that name.
func (s *Snapshot) Volume(name string) *corev1.PersistentVolume {
	return getFrom(s, "persistentvolumes", s.volumes, "", name, s.api.CoreV1().PersistentVolumes().Get)
}
