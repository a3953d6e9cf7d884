//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// cluster is several nodes, with the rights that the README's install grants. The embedded
// one has the control plane, the controller and the clients.
type cluster struct {
	node
	workers []node
}

func startCluster(tb testing.TB, workers int, options rig.Options) cluster {
	tb.Helper()
	c := startWithoutController(tb, workers, options)
	c.runController()
	return c
}

// startWithoutController has the package on each node, and nothing else.
func startWithoutController(tb testing.TB, workers int, options rig.Options) cluster {
	tb.Helper()
	nodes := rig.StartCluster(tb, tools, 1+workers, options)
	c := cluster{node: node{nodes[0], tb}}
	for _, n := range nodes[1:] {
		c.workers = append(c.workers, node{n, tb})
	}
	return c
}

func (c cluster) nodes() []node { return append([]node{c.node}, c.workers...) }

// app is a Deployment with a Service.
type app struct {
	pod *corev1.Pod
	// on has the node on which each replica starts. Nothing ties it to that node.
	on       []node
	strategy appsv1.DeploymentStrategyType
	service  corev1.Service
	// unserved leaves the Service out.
	unserved bool
}

// newApp's replicas are ready 3 s after they start, and have a sidecar and a hook of 2 s.
func newApp(name string, on ...node) app {
	server := actors.Main("app", "0s").Serving("tcp").ExecHook("2s")
	server.ReadinessProbe.InitialDelaySeconds, server.ReadinessProbe.PeriodSeconds = 3, 2
	return app{pod: actors.Replicated(actors.Pod(name, 30, actors.Sidecar("proxy", "0s"), server)), on: on}
}

func template(pod *corev1.Pod) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
}

// deploy returns when each replica is ready on its node, and known to the agent there.
func (c cluster) deploy(apps ...app) {
	c.t.Helper()
	for _, a := range apps {
		c.createApp(a)
	}
	placed := make([]int, len(apps))
	for _, target := range c.nodes() {
		for _, n := range c.nodes() {
			n.setUnschedulable(n.Name != target.Name)
		}
		for i, a := range apps {
			placed[i] += a.replicasOn(target.Name)
			patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, placed[i])
			_, err := c.API.AppsV1().Deployments("default").Patch(c.t.Context(), a.pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			require.NoError(c.t, err)
		}
		for _, a := range apps {
			c.awaitScheduled(a, target)
		}
	}
	for _, n := range c.nodes() {
		n.setUnschedulable(false)
	}
	for _, a := range apps {
		c.awaitReplicas(a.pod, len(a.on))
	}
}

func (c cluster) createApp(a app) {
	a.service.Name, a.service.Spec.Selector, a.service.Spec.Ports = a.pod.Name, a.pod.Labels, []corev1.ServicePort{{Port: actors.Port}}
	if !a.unserved {
		_, err := c.API.CoreV1().Services("default").Create(c.t.Context(), &a.service, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
	_, err := c.API.AppsV1().Deployments("default").Create(c.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: a.pod.Name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: a.pod.Labels},
			Template: template(a.pod), Strategy: appsv1.DeploymentStrategy{Type: a.strategy},
		},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func (a app) replicasOn(name string) int {
	return len(slices.DeleteFunc(slices.Clone(a.on), func(n node) bool { return n.Name != name }))
}

// awaitScheduled deletes a replica that went astray, as one does when the scheduler
// hears of the pod before it hears of a cordon.
func (c cluster) awaitScheduled(a app, target node) {
	c.t.Helper()
	c.Until(a.pod.Name+" is scheduled on "+target.Name, func() bool {
		count := map[string]int{}
		for _, p := range c.Pods(a.pod) {
			at := p.Spec.NodeName
			if count[at]++; at != "" && count[at] > a.replicasOn(at) {
				require.NoError(c.t, c.API.CoreV1().Pods("default").Delete(c.t.Context(), p.Name, *metav1.NewDeleteOptions(0)))
			}
		}
		return count[target.Name] == a.replicasOn(target.Name)
	})
}

// readyReplicas leaves out those on a node that is off, whatever their status says.
func (c cluster) readyReplicas(pod *corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(c.Pods(pod), func(p corev1.Pod) bool {
		return p.DeletionTimestamp != nil || !podspec.IsReady(&p) || c.nodeOf(&p).IsOff()
	})
}

func (c cluster) nodeOf(pod *corev1.Pod) node {
	nodes := c.nodes()
	return nodes[slices.IndexFunc(nodes, func(n node) bool { return n.Name == pod.Spec.NodeName })]
}

// awaitReplicas returns when that many are ready, and their nodes' agents know them.
func (c cluster) awaitReplicas(pod *corev1.Pod, count int) {
	c.t.Helper()
	c.Until(fmt.Sprint(pod.Name, " has ", count, " ready replicas"), func() bool {
		ready := c.readyReplicas(pod)
		return len(ready) == count && !slices.ContainsFunc(ready, func(p corev1.Pod) bool {
			return !strings.Contains(c.nodeOf(&p).Read("/var/lib/winddown/pods.json"), p.Status.ContainerStatuses[0].ContainerID)
		})
	})
}

// residents returns the pods that are on the node now.
func (n node) residents() (pods []*corev1.Pod) {
	list, err := n.API.CoreV1().Pods("default").List(n.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name})
	require.NoError(n.t, err)
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods
}

// remove returns when the apps' pods are gone.
func (c cluster) remove(apps ...app) {
	c.t.Helper()
	for _, a := range apps {
		require.NoError(c.t, c.API.AppsV1().Deployments("default").Delete(c.t.Context(), a.pod.Name, metav1.DeleteOptions{}))
		if !a.unserved {
			require.NoError(c.t, c.API.CoreV1().Services("default").Delete(c.t.Context(), a.pod.Name, metav1.DeleteOptions{}))
		}
	}
	for _, a := range apps {
		c.Until(a.pod.Name+" is gone", func() bool { return len(c.Pods(a.pod)) == 0 })
	}
}

// deployQuorum runs a StatefulSet with a member on each node, and a disruption budget
// that lets one be down. A member cannot move, so it is back only once its node is.
func (c cluster) deployQuorum() *corev1.Pod {
	c.t.Helper()
	return c.deployMembers(actors.Replicated(actors.Pod("db", 30, actors.Main("app", "1s").Serving("tcp"))))
}

func (c cluster) deployMembers(pod *corev1.Pod) *corev1.Pod {
	c.t.Helper()
	meta, selector := metav1.ObjectMeta{Name: pod.Name}, &metav1.LabelSelector{MatchLabels: pod.Labels}
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector, TopologyKey: corev1.LabelHostname}},
	}}
	_, err := c.API.AppsV1().StatefulSets("default").Create(c.t.Context(), &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(len(c.nodes()))), PodManagementPolicy: appsv1.ParallelPodManagement, Selector: selector, Template: template(pod),
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = c.API.PolicyV1().PodDisruptionBudgets("default").Create(c.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(1)), Selector: selector},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.awaitQuorum(pod)
	return pod
}

// awaitQuorum returns when every member is ready, and the budget knows it.
func (c cluster) awaitQuorum(pod *corev1.Pod) {
	c.t.Helper()
	c.awaitReplicas(pod, len(c.nodes()))
	c.Until("the budget allows a disruption", func() bool {
		budget, err := c.API.PolicyV1().PodDisruptionBudgets("default").Get(c.t.Context(), pod.Name, metav1.GetOptions{})
		return err == nil && budget.Status.DisruptionsAllowed == 1
	})
}
