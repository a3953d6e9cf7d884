package fakecluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// Workload is a Deployment with a Service.
type Workload struct {
	Name     string
	Replicas int
	// Pinned makes it a StatefulSet with data on each node, and Daemon a DaemonSet.
	Pinned, Daemon bool
	// Runs makes it a Job without a Service, whose pods finish after that time and are followed by others.
	Runs     time.Duration
	Retries  int32
	Operator *Operator
	// Shape, if set, changes each new pod.
	Shape func(*corev1.Pod)
	// Needs is how many of its pods have to be ready. With Budgeted, a disruption budget says so.
	Needs    int
	Budgeted bool
	// Broken means that new pods cannot pull their image, and Apart is a hard anti-affinity.
	Broken, Apart bool
	CPU           string
	// Startup is how long a pod takes to turn ready, if not 5 s.
	Startup time.Duration
	// Homes has the node of each replica, if a pod can run nowhere else.
	Homes []string

	Pods []*corev1.Pod
	// Made counts all pods that it has had.
	Made int
}

// Operator follows the protocol of a real one. Each of its functions may be nil.
type Operator struct {
	Step     func()
	Budgets  func() []*policyv1.PodDisruptionBudget
	Services func() map[string][]*corev1.Pod
	Webhook  func(evicted *corev1.Pod) error
	// Roams means that its pods are not tied to their nodes.
	Roams bool
}

// Deploy runs a ready pod of load on each of nodes.
func (c *Cluster) Deploy(load *Workload, nodes ...string) *Workload {
	if load.Replicas, c.Workloads = len(nodes), append(c.Workloads, load); load.Operator == nil {
		load.Needs = max(1, load.Needs)
	} else if !load.Operator.Roams {
		load.Homes = nodes
	}
	for _, node := range nodes {
		pod := load.NewPod()
		pod.Spec.NodeName = node
		load.turnReady(pod)
	}
	c.ByNode = nil
	return load
}

// NewPod adds one that has no node yet.
func (l *Workload) NewPod() *corev1.Pod {
	l.Made++
	name := fmt.Sprint(l.Name, "-", l.Made)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now(),
			Labels: map[string]string{"app": l.Name}, Annotations: map[string]string{api.ExitAfterPrefix + "app": "1s"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: l.Name, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{{Name: "app"}}},
	}
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": quantity.MustParse(cmp.Or(l.CPU, "0"))}
	switch {
	case l.Pinned:
		pod.OwnerReferences[0].Kind, pod.Spec.Volumes = "StatefulSet", []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	case l.Daemon:
		pod.OwnerReferences[0].Kind = "DaemonSet"
	case l.Runs > 0:
		pod.OwnerReferences[0].Kind, pod.Spec.RestartPolicy = "Job", corev1.RestartPolicyNever
	}
	if home := l.emptyHome(); home != "" {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: home}
	}
	if l.Apart {
		terms := []corev1.PodAffinityTerm{{LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}, TopologyKey: corev1.LabelHostname}}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	if l.Shape != nil {
		l.Shape(pod)
	}
	setReady(pod, false)
	l.Pods = append(l.Pods, pod)
	return pod
}

func (l *Workload) emptyHome() string {
	homes := slices.Clone(l.Homes)
	for _, pod := range l.Pods {
		if i := slices.Index(homes, pod.Spec.NodeSelector[corev1.LabelHostname]); i >= 0 {
			homes = slices.Delete(homes, i, i+1)
		}
	}
	return cmp.Or(homes...)
}

func setReady(pod *corev1.Pod, ready bool) {
	pod.Status.Conditions = kube.Conditions(kube.Condition{Type: corev1.PodReady, Holds: ready})
}

// turnReady also leaves the times from which the policy learns how long a start takes.
func (l *Workload) turnReady(pod *corev1.Pod) {
	setReady(pod, true)
	pod.Status.StartTime = new(metav1.NewTime(time.Now().Add(-l.Startup)))
}

// Serves reports whether a Service would send pod requests.
func Serves(pod *corev1.Pod) bool { return podspec.IsReady(pod) && pod.DeletionTimestamp == nil }

// Terminate deletes pod, which is gone once it has stopped.
func Terminate(pod *corev1.Pod) {
	pod.DeletionTimestamp = cmp.Or(pod.DeletionTimestamp, new(metav1.NewTime(time.Now().Add(stopTime))))
}

// Ready counts the pods that serve.
func (l *Workload) Ready() (count int) {
	for _, pod := range l.Pods {
		if Serves(pod) {
			count++
		}
	}
	return count
}

// services has the pods that each selects.
func (l *Workload) services() map[string][]*corev1.Pod {
	switch {
	case l.Runs > 0 || l.Daemon:
		return nil
	case l.Operator != nil && l.Operator.Services != nil:
		return l.Operator.Services()
	default:
		return map[string][]*corev1.Pod{l.Name: l.Pods}
	}
}

// reconcile does for a workload what its controller, the scheduler, the kubelets and the surger do.
func (c *Cluster) reconcile(l *Workload) {
	before := slices.Clone(l.Pods)
	defer func() {
		if !slices.Equal(before, l.Pods) || l.Operator != nil {
			c.ByNode = nil
		}
	}()
	l.Pods = slices.DeleteFunc(l.Pods, func(p *corev1.Pod) bool {
		finished := l.Runs > 0 && Serves(p) && time.Since(podspec.Condition(p, corev1.PodReady).LastTransitionTime.Time) >= l.Runs
		return finished || (p.DeletionTimestamp != nil && time.Now().After(p.DeletionTimestamp.Time))
	})
	var owned []*corev1.Pod
	for _, pod := range l.Pods {
		if podspec.IsSurged(pod) && !c.queue.Lasts(pod.Spec.NodeName) {
			delete(pod.Annotations, api.SurgedAnnotation)
			pod.OwnerReferences[0].Controller = new(true)
		}
		if !podspec.IsSurged(pod) && (pod.DeletionTimestamp == nil || podspec.Owner(pod) != "ReplicaSet" || l.Homes != nil) {
			owned = append(owned, pod)
		}
		c.start(l, pod)
	}
	if len(owned) < l.Replicas {
		l.NewPod()
	} else if len(owned) > l.Replicas {
		l.Pods = slices.DeleteFunc(l.Pods, func(p *corev1.Pod) bool { return p == owned[len(owned)-1] })
	}
	if l.Operator != nil && l.Operator.Step != nil {
		l.Operator.Step()
	}
}

func (c *Cluster) start(l *Workload, pod *corev1.Pod) {
	switch {
	case podspec.IsReady(pod):
	case pod.Spec.NodeName == "":
		pod.Status.Conditions = append(pod.Status.Conditions[:1], corev1.PodCondition{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable})
		if node := c.schedule(l, pod); node != "" {
			pod.Spec.NodeName, c.ByNode = node, nil
			setReady(pod, false)
		}
	case l.Broken:
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	case time.Since(podspec.UnreadySince(pod)) >= cmp.Or(l.Startup, startupTime):
		if m := c.Machine(pod.Spec.NodeName); m.Phase <= Asking && !m.IsBroken() {
			l.turnReady(pod)
		}
	}
}
