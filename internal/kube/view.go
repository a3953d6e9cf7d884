package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
)

// View reads a cluster for one check, and writes nothing. It asks the API server each
// question as it comes, unless [View.Preload] has the answer.
type View struct {
	server server

	podsByNode, podsByNamespace, services, slices, budgets shelf
	sets, deployments, jobs, claims, volumes               shelf
}

// View reads with the user's credentials.
func (r *Reader) View() *View { return &View{server: r.server} }

// View reads with the node's credentials, and needs the optional role.
func (c *Client) View(ctx context.Context) (*View, error) {
	a, err := c.connect()
	if err != nil {
		return nil, err
	}
	return &View{server: a.server}, a.plugin.await(ctx)
}

// Preload lists the whole cluster, which is quicker if many nodes are to be checked. What
// the credentials may not list is left to be read as it is needed.
func (v *View) Preload(ctx context.Context) error {
	s := v.server
	return cmp.Or(
		stock(ctx, s.pods(""), trimPod, label[*corev1.Pod]{&v.podsByNode, nodeOf}, byNamespace[*corev1.Pod](&v.podsByNamespace)),
		stock(ctx, s.services(""), nil, byNamespace[*corev1.Service](&v.services)),
		stock(ctx, s.endpointSlices(""), nil, byNamespace[*discoveryv1.EndpointSlice](&v.slices)),
		stock(ctx, s.budgets(""), nil, byNamespace[*policyv1.PodDisruptionBudget](&v.budgets)),
		stock(ctx, s.replicaSets(""), func(o *appsv1.ReplicaSet) { trimTemplate(&o.Spec.Template) }, byName[*appsv1.ReplicaSet](&v.sets)),
		stock(ctx, s.deployments(""), func(o *appsv1.Deployment) { trimTemplate(&o.Spec.Template) }, byName[*appsv1.Deployment](&v.deployments)),
		stock(ctx, s.jobs(""), func(o *batchv1.Job) { trimTemplate(&o.Spec.Template) }, byName[*batchv1.Job](&v.jobs)),
		stock(ctx, s.claims(""), nil, byName[*corev1.PersistentVolumeClaim](&v.claims)),
		stock(ctx, s.volumes(), nil, byName[*corev1.PersistentVolume](&v.volumes)),
	)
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

// Nodes returns all of them, with little of their status and few of their annotations.
func (v *View) Nodes(ctx context.Context) (nodes []*corev1.Node, _ error) {
	kept := append([]string{api.SettingsAnnotation, api.DurationsAnnotation}, shutdownMarks...)
	err := eachItem(ctx, v.server.nodes().List, metav1.ListOptions{}, func(n *corev1.Node) {
		maps.DeleteFunc(n.Annotations, func(key, _ string) bool { return !slices.Contains(kept, key) })
		nodes = append(nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels, Annotations: n.Annotations},
			Spec:       n.Spec,
			Status:     corev1.NodeStatus{Allocatable: n.Status.Allocatable, Conditions: n.Status.Conditions},
		})
	})
	if err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	return nodes, nil
}

// CountNodes lists only one.
func (v *View) CountNodes(ctx context.Context) (int, error) {
	list, err := v.server.nodes().List(ctx, metav1.ListOptions{Limit: 1})
	return len(list.Items) + int(*cmp.Or(list.RemainingItemCount, new(int64))), err
}

// PodsOn returns those of a node.
func (v *View) PodsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	return listFrom(ctx, v.podsByNode, node, v.server.pods(""), onNode(node, metav1.ListOptions{}))
}

// PodsIn returns those of a namespace.
func (v *View) PodsIn(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	return listFrom(ctx, v.podsByNamespace, namespace, v.server.pods(namespace), metav1.ListOptions{})
}

// Services returns those of a namespace.
func (v *View) Services(ctx context.Context, namespace string) ([]corev1.Service, error) {
	return listFrom(ctx, v.services, namespace, v.server.services(namespace), metav1.ListOptions{})
}

// EndpointSlices returns those of a namespace.
func (v *View) EndpointSlices(ctx context.Context, namespace string) ([]discoveryv1.EndpointSlice, error) {
	return listFrom(ctx, v.slices, namespace, v.server.endpointSlices(namespace), metav1.ListOptions{})
}

// Budgets returns the disruption budgets of a namespace.
func (v *View) Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	return listFrom(ctx, v.budgets, namespace, v.server.budgets(namespace), metav1.ListOptions{})
}

// Job returns an empty one if it is gone.
func (v *View) Job(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	job, err := getFrom(ctx, v.jobs, name, v.server.jobs(namespace))
	return job, unlessGone(err)
}

// Replacement is what the objects around a ReplicaSet's pod say of the next one.
type Replacement struct {
	// OneCopy is as in [Client.WhyOneCopy].
	OneCopy string
	// Node is the one that its template names, if any.
	Node string
}

// ReplacementOf takes a pod of a ReplicaSet.
func (v *View) ReplacementOf(ctx context.Context, pod *corev1.Pod) (Replacement, error) {
	var around surroundings
	err := around.read(ctx, v, pod, metav1.GetControllerOfNoCopy(pod).Name)
	return Replacement{around.whyOneCopy(pod), around.set.Spec.Template.Spec.NodeName}, unlessGone(err)
}

// VolumeOf returns an empty one if the claim is gone, or not bound.
func (v *View) VolumeOf(ctx context.Context, namespace, claimName string) (corev1.PersistentVolumeSpec, error) {
	claim, err := getFrom(ctx, v.claims, claimName, v.server.claims(namespace))
	if err != nil || claim.Spec.VolumeName == "" {
		return corev1.PersistentVolumeSpec{}, unlessGone(err)
	}
	volume, err := getFrom(ctx, v.volumes, claim.Spec.VolumeName, v.server.volumes())
	return volume.Spec, unlessGone(err)
}
