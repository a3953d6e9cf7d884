package standin

import (
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// Cluster collects objects as Kubernetes' controllers would have left them. Each method
// returns what it has made, for the caller to change.
type Cluster struct{ objects []Object }

// Add takes objects as they are.
func (c *Cluster) Add(objects ...Object) { c.objects = append(c.objects, objects...) }

// Controller returns the Lease that shows winddown's controller to be running.
func (c *Cluster) Controller() *coordinationv1.Lease {
	lease := fakecluster.NewControllerLease()
	c.Add(lease)
	return lease
}

// Node is ready, has 8 CPUs, and has an agent that enforces with the default settings.
func (c *Cluster) Node(name, zone string) *corev1.Node {
	node := fakecluster.NewNode(name, zone)
	c.Add(node)
	return node
}

// Nodes returns all that have been added.
func (c *Cluster) Nodes() (nodes []*corev1.Node) {
	for _, object := range c.objects {
		if node, ok := object.(*corev1.Node); ok {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// APIServer gives the Service kubernetes its only endpoint.
func (c *Cluster) APIServer(address string) {
	c.Add(&discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kubernetes", Labels: map[string]string{discoveryv1.LabelServiceName: "kubernetes"}},
		Endpoints:  []discoveryv1.Endpoint{{Addresses: []string{address}}},
	})
}

// Workload is some pods and what lies around them. Only the owners of its kind are served.
type Workload struct {
	Pods       []*corev1.Pod
	Deployment *appsv1.Deployment
	ReplicaSet *appsv1.ReplicaSet
	Budget     *policyv1.PodDisruptionBudget
	Job        *batchv1.Job

	cluster *Cluster
	meta    metav1.ObjectMeta
}

// Workload runs a ready copy of template on each of nodes. An empty kind is no owner.
func (c *Cluster) Workload(kind string, template *corev1.Pod, nodes ...string) *Workload {
	meta := metav1.ObjectMeta{Namespace: template.Namespace, Name: template.Name}
	pods := corev1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	w := &Workload{
		cluster: c, meta: meta, Deployment: &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Template: pods}},
		ReplicaSet: &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Template: pods}}, Job: &batchv1.Job{ObjectMeta: meta},
	}
	uid := func(kind string) types.UID { return types.UID(kind + "-" + meta.Namespace + "-" + meta.Name) }
	owner := func(kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: meta.Name, UID: uid(kind), Controller: new(true)}}
	}
	switch kind {
	case "Deployment":
		kind, w.ReplicaSet.OwnerReferences = "ReplicaSet", owner(kind)
		w.ReplicaSet.UID, w.ReplicaSet.Spec.Selector = uid(kind), &metav1.LabelSelector{MatchLabels: map[string]string{podspec.TemplateHash: "h"}}
		c.Add(w.Deployment, w.ReplicaSet)
	case "Job":
		c.Add(w.Job)
	}
	for i, node := range nodes {
		pod := new(*template)
		pod.Name, pod.Spec.NodeName, pod.Annotations = fmt.Sprint(meta.Name, "-", i), node, maps.Clone(template.Annotations)
		pod.UID = types.UID(meta.Namespace + "-" + pod.Name)
		pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if pod.Spec.RestartPolicy == "" {
			pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
		}
		if kind != "" {
			pod.OwnerReferences = owner(kind)
		}
		w.Pods = append(w.Pods, pod)
		c.Add(pod)
	}
	return w
}

// Served gives it a Service that lists those of its pods that are ready now.
func (w *Workload) Served() *Workload {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: w.meta}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: w.meta.Name}
	for _, pod := range w.Pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			NodeName: &pod.Spec.NodeName, TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Conditions: discoveryv1.EndpointConditions{Serving: new(len(pod.Status.Conditions) > 0)},
		})
	}
	w.cluster.Add(&corev1.Service{ObjectMeta: w.meta}, slice)
	return w
}

// Budgeted gives it a disruption budget that allows so many disruptions, with so many pods unhealthy.
func (w *Workload) Budgeted(allowed, unhealthy int32) *Workload {
	expected := int32(len(w.Pods))
	w.Budget = &policyv1.PodDisruptionBudget{
		ObjectMeta: w.meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: w.Pods[0].Labels}},
		Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed, ExpectedPods: expected, CurrentHealthy: expected - unhealthy, DesiredHealthy: expected - unhealthy - allowed},
	}
	w.cluster.Add(w.Budget)
	return w
}
