package fleet

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/lru"

	winddown "github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// slimmer copies out of an object what the controller needs. The pods of one workload share
// what they have in common.
type slimmer struct {
	// last has a pod of each recent workload.
	last *lru.Cache
}

func newSlimmer() slimmer { return slimmer{lru.New(1024)} }

func (s slimmer) slim(object runtime.Object) runtime.Object {
	switch o := object.(type) {
	case *corev1.Pod:
		return s.share(slimPod(o))
	case *corev1.Node:
		nodespec.Slim(o)
		return new(*o)
	case *corev1.Namespace:
		namespace := &corev1.Namespace{ObjectMeta: slimMeta(o.ObjectMeta)}
		namespace.Labels = o.Labels
		return namespace
	case *corev1.Service:
		spec := corev1.ServiceSpec{Selector: o.Spec.Selector, ClusterIP: o.Spec.ClusterIP, ExternalTrafficPolicy: o.Spec.ExternalTrafficPolicy, PublishNotReadyAddresses: o.Spec.PublishNotReadyAddresses}
		return &corev1.Service{ObjectMeta: slimMeta(o.ObjectMeta), Spec: spec}
	case *discoveryv1.EndpointSlice:
		return slimSlice(o)
	case *policyv1.PodDisruptionBudget:
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: slimMeta(o.ObjectMeta), Spec: o.Spec, Status: o.Status}
		budget.OwnerReferences, budget.Status.Conditions = o.OwnerReferences, nil
		return budget
	case *winddown.Roll: // it is watched only for a change of its spec
		return &winddown.Roll{ObjectMeta: slimMeta(o.ObjectMeta)}
	default:
		return object
	}
}

// slimMeta keeps winddown's annotations, and no labels.
func slimMeta(m metav1.ObjectMeta) metav1.ObjectMeta {
	slim := metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion, Generation: m.Generation,
		CreationTimestamp: m.CreationTimestamp, DeletionTimestamp: m.DeletionTimestamp, DeletionGracePeriodSeconds: m.DeletionGracePeriodSeconds,
	}
	maps.DeleteFunc(m.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, "winddown.dev/") })
	if len(m.Annotations) > 0 {
		slim.Annotations = m.Annotations
	}
	return slim
}

func slimSlice(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	slim := &discoveryv1.EndpointSlice{ObjectMeta: slimMeta(slice.ObjectMeta), Endpoints: make([]discoveryv1.Endpoint, len(slice.Endpoints))}
	slim.Labels = map[string]string{discoveryv1.LabelServiceName: slice.Labels[discoveryv1.LabelServiceName]}
	for i, e := range slice.Endpoints {
		if slim.Endpoints[i] = (discoveryv1.Endpoint{Conditions: e.Conditions, NodeName: e.NodeName}); e.TargetRef == nil {
			slim.Endpoints[i].Addresses = e.Addresses // as for the API servers
		} else {
			slim.Endpoints[i].TargetRef = &corev1.ObjectReference{UID: e.TargetRef.UID}
		}
	}
	return slim
}

// slimPod folds all containers into the first. Static pods and winddown's own are few, and stay whole.
func slimPod(pod *corev1.Pod) *corev1.Pod {
	if podspec.IsStatic(pod) || isAgent(pod) {
		pod.ManagedFields = nil
		return new(*pod)
	}
	all := corev1.Container{Resources: corev1.ResourceRequirements{Requests: resource.PodRequests(pod, resource.PodResourcesOptions{})}}
	if len(pod.Spec.Containers) > 0 {
		all.Name = pod.Spec.Containers[0].Name
	}
	for c := range podspec.Containers(pod) {
		all.Ports = append(all.Ports, slices.DeleteFunc(slices.Clone(c.Ports), func(p corev1.ContainerPort) bool { return p.HostPort == 0 })...)
	}
	slim := &corev1.Pod{
		ObjectMeta: slimMeta(pod.ObjectMeta), Status: slimStatus(pod),
		Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName, RestartPolicy: podspec.RestartPolicy(pod), ReadinessGates: pod.Spec.ReadinessGates, Containers: []corev1.Container{all}},
	}
	slim.Labels, slim.OwnerReferences = pod.Labels, pod.OwnerReferences
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		slim.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: a.PodAntiAffinity}
	}
	return slim
}

// slimStatus keeps the containers' states only for a pod that is not ready.
func slimStatus(pod *corev1.Pod) corev1.PodStatus {
	slim := corev1.PodStatus{Phase: pod.Status.Phase, Reason: pod.Status.Reason, Message: pod.Status.Message, NominatedNodeName: pod.Status.NominatedNodeName}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady || c.Type == corev1.DisruptionTarget || c.Reason == corev1.PodReasonUnschedulable || strings.HasPrefix(string(c.Type), "winddown.dev/") {
			slim.Conditions = append(slim.Conditions, c)
		}
	}
	if !podspec.IsReady(pod) {
		for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			slim.ContainerStatuses = append(slim.ContainerStatuses, corev1.ContainerStatus{State: s.State})
		}
	}
	return slim
}

func (s slimmer) share(pod *corev1.Pod) *corev1.Pod {
	workload := podspec.Workload(pod)
	if found, ok := s.last.Get(workload); ok {
		last := found.(*corev1.Pod)
		shareIfEqual(&pod.Labels, last.Labels)
		shareIfEqual(&pod.OwnerReferences, last.OwnerReferences)
		shareIfEqual(&pod.Spec.Containers, last.Spec.Containers)
		shareIfEqual(&pod.Spec.Affinity, last.Spec.Affinity)
	}
	s.last.Add(workload, pod)
	return pod
}

func shareIfEqual[T any](own *T, other T) {
	if reflect.DeepEqual(*own, other) {
		*own = other
	}
}
