package fakecluster

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	policyv1 "k8s.io/api/policy/v1"

	appsv1 "k8s.io/api/apps/v1"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy"
)

// snapshot is a cluster as the policy reads it. It has one namespace.
type snapshot struct{ *Cluster }

func (snapshot) TakeErr() error { return nil }
func (snapshot) Err() error     { return nil }
func (snapshot) Preload()       {}

// NewControllerLease shows winddown's controller to be running.
func NewControllerLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: api.ControllerLease},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("leader"), RenewTime: new(metav1.NewMicroTime(time.Now().Add(time.Hour)))},
	}
}

func (snapshot) ControllerLeases() []*coordinationv1.Lease {
	return []*coordinationv1.Lease{NewControllerLease()}
}

func (s snapshot) Nodes() (nodes []*corev1.Node) {
	for _, m := range s.Machines {
		nodes = append(nodes, m.Node.DeepCopy())
	}
	return nodes
}

func (s snapshot) PodsIn(string) (pods []*corev1.Pod) {
	for _, l := range s.Workloads {
		pods = append(pods, l.Pods...)
	}
	return pods
}

func (s snapshot) LastShutdown(node string) api.Summary {
	return api.Summary{StartedAt: s.Cluster.Machine(node).askedAt, Outcome: api.Complete, Harm: s.Cluster.Machine(node).Harm}
}

func (s snapshot) Residents(node string) []*corev1.Pod { return s.PodsOn(node) }

func (s snapshot) EndpointSlices(string) (list []*discoveryv1.EndpointSlice) {
	for _, l := range s.Workloads {
		for name, pods := range l.services() {
			slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: name}}
			for _, pod := range pods {
				slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
					NodeName: &pod.Spec.NodeName, TargetRef: &corev1.ObjectReference{UID: pod.UID},
					Conditions: discoveryv1.EndpointConditions{Serving: new(podspec.IsReady(pod)), Terminating: new(pod.DeletionTimestamp != nil)},
				})
			}
			list = append(list, slice)
		}
	}
	return append(list, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: "kubernetes"}}, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{s.Server}}},
	})
}

func (s snapshot) Budgets(string) (list []*policyv1.PodDisruptionBudget) {
	for _, l := range s.Workloads {
		if l.Budgeted {
			list = append(list, l.Budget(l.Name, max(1, l.Needs), nil))
		}
		if l.Operator != nil && l.Operator.Budgets != nil {
			list = append(list, l.Operator.Budgets()...)
		}
	}
	return list
}

// Budget selects the pods that also have these labels.
func (l *Workload) Budget(name string, needs int, with labels.Set) *policyv1.PodDisruptionBudget {
	with = labels.Merge(with, labels.Set{"app": l.Name})
	status := policyv1.PodDisruptionBudgetStatus{DesiredHealthy: int32(needs)}
	for _, pod := range l.Pods {
		if with.AsSelector().Matches(labels.Set(pod.Labels)) {
			if status.ExpectedPods++; Serves(pod) {
				status.CurrentHealthy++
			}
		}
	}
	status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Status: status,
		Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(status.DesiredHealthy)), Selector: &metav1.LabelSelector{MatchLabels: with}},
	}
}

func (s snapshot) ReplicaSet(_, name string) *appsv1.ReplicaSet {
	load := s.Workloads[slices.IndexFunc(s.Workloads, func(l *Workload) bool { return l.Name == name })]
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Controller: new(true)}}},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(load.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{podspec.TemplateHash: "h"}}},
	}
}

func (snapshot) Services(string) []*corev1.Service         { return nil }
func (snapshot) Deployment(_, _ string) *appsv1.Deployment { return &appsv1.Deployment{} }
func (snapshot) Machine(_, _ string) *policy.Machine       { return &policy.Machine{} }
func (snapshot) Repellers() []*corev1.Pod                  { return nil }
func (snapshot) Namespaces() []*corev1.Namespace           { return nil }
func (snapshot) CSINode(string) *storagev1.CSINode         { return &storagev1.CSINode{} }
func (s snapshot) HasAutoscaler() bool                     { return s.Autoscaled }

func (s snapshot) Job(_, name string) *batchv1.Job {
	load := s.Workloads[slices.IndexFunc(s.Workloads, func(l *Workload) bool { return l.Name == name })]
	return &batchv1.Job{Spec: batchv1.JobSpec{BackoffLimit: &load.Retries}}
}

func (snapshot) Claim(_, _ string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{}
}
func (snapshot) Volume(string) *corev1.PersistentVolume { return &corev1.PersistentVolume{} }
