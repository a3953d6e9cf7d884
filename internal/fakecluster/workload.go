package turns

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

// workload is a Deployment with a Service. A pinned one is a StatefulSet with data on each node.
type workload struct {
	name     string
	replicas int
	pinned   bool
	// runs makes it a Job without a Service, whose pods finish after that time and are followed by others.
	runs     time.Duration
	retries  int32
	operator *operator
	// shape, if set, changes each new pod.
	shape func(*corev1.Pod)
	// needs is how many of its pods have to be ready. With budgeted, a disruption budget says so.
	needs    int
	budgeted bool
	// broken means that new pods cannot pull their image.
	broken bool
	cpu    string
	// startup replaces startupTime. apart is a hard anti-affinity, and daemon makes it a DaemonSet.
	startup       time.Duration
	apart, daemon bool

	pods []*corev1.Pod
	made int
	// homes has the node of each replica, if a pod can run nowhere else.
	homes []string
}

func (w *world) deploy(load *workload, nodes ...string) *workload {
	if load.replicas, w.workloads = len(nodes), append(w.workloads, load); load.operator == nil {
		load.needs = max(1, load.needs)
	} else if !load.operator.roams {
		load.homes = nodes
	}
	for _, node := range nodes {
		pod := load.newPod()
		pod.Spec.NodeName = node
		load.turnReady(pod)
	}
	w.byNode = nil
	return load
}

func (l *workload) newPod() *corev1.Pod {
	l.made++
	pod := actors.OwnedBy("ReplicaSet", actors.Pod(l.name, 30, actors.Main("app", "1s")))
	pod.Name, pod.Spec.RestartPolicy, pod.CreationTimestamp = fmt.Sprint(l.name, "-", l.made), corev1.RestartPolicyAlways, metav1.Now()
	pod.UID, pod.Spec.Containers[0].Resources.Requests = types.UID(pod.Name), corev1.ResourceList{"cpu": quantity.MustParse(cmp.Or(l.cpu, "0"))}
	if l.pinned {
		pod.OwnerReferences[0].Kind, pod.Spec.Volumes = "StatefulSet", []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	} else if l.daemon {
		pod.OwnerReferences[0].Kind = "DaemonSet"
	} else if l.runs > 0 {
		pod.OwnerReferences[0].Kind, pod.Spec.RestartPolicy = "Job", corev1.RestartPolicyNever
	}
	if home := l.emptyHome(); home != "" {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: home}
	}
	if l.apart {
		terms := []corev1.PodAffinityTerm{{LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}, TopologyKey: corev1.LabelHostname}}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	if l.shape != nil {
		l.shape(pod)
	}
	setReady(pod, false)
	l.pods = append(l.pods, pod)
	return pod
}

func (l *workload) emptyHome() string {
	homes := slices.Clone(l.homes)
	for _, pod := range l.pods {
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
func (l *workload) turnReady(pod *corev1.Pod) {
	setReady(pod, true)
	pod.Status.StartTime = new(metav1.NewTime(time.Now().Add(-l.startup)))
}

func serves(pod *corev1.Pod) bool { return podspec.IsReady(pod) && pod.DeletionTimestamp == nil }

func terminate(pod *corev1.Pod) {
	pod.DeletionTimestamp = cmp.Or(pod.DeletionTimestamp, new(metav1.NewTime(time.Now().Add(stopTime))))
}

func (l *workload) ready() (count int) {
	for _, pod := range l.pods {
		if serves(pod) {
			count++
		}
	}
	return count
}

// services has the pods that each selects.
func (l *workload) services() map[string][]*corev1.Pod {
	switch {
	case l.runs > 0 || l.daemon:
		return nil
	case l.operator != nil && l.operator.services != nil:
		return l.operator.services()
	default:
		return map[string][]*corev1.Pod{l.name: l.pods}
	}
}

// reconcile does for a workload what its controller, the scheduler, the kubelets and the surger do.
func (w *world) reconcile(l *workload) {
	before := slices.Clone(l.pods)
	defer func() {
		if !slices.Equal(before, l.pods) || l.operator != nil {
			w.byNode = nil
		}
	}()
	l.pods = slices.DeleteFunc(l.pods, func(p *corev1.Pod) bool {
		finished := l.runs > 0 && serves(p) && time.Since(podspec.Condition(p, corev1.PodReady).LastTransitionTime.Time) >= l.runs
		return finished || (p.DeletionTimestamp != nil && time.Now().After(p.DeletionTimestamp.Time))
	})
	var owned []*corev1.Pod
	for _, pod := range l.pods {
		if podspec.IsSurged(pod) && !w.queue.Lasts(pod.Spec.NodeName) {
			delete(pod.Annotations, api.SurgedAnnotation)
			pod.OwnerReferences[0].Controller = new(true)
		}
		if !podspec.IsSurged(pod) && (pod.DeletionTimestamp == nil || podspec.Owner(pod) != "ReplicaSet" || l.homes != nil) {
			owned = append(owned, pod)
		}
		w.start(l, pod)
	}
	if len(owned) < l.replicas {
		l.newPod()
	} else if len(owned) > l.replicas {
		l.pods = slices.DeleteFunc(l.pods, func(p *corev1.Pod) bool { return p == owned[len(owned)-1] })
	}
	if l.operator != nil && l.operator.step != nil {
		l.operator.step()
	}
}

func (w *world) start(l *workload, pod *corev1.Pod) {
	switch {
	case podspec.IsReady(pod):
	case pod.Spec.NodeName == "":
		pod.Status.Conditions = append(pod.Status.Conditions[:1], corev1.PodCondition{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable})
		if node := w.schedule(l, pod); node != "" {
			pod.Spec.NodeName, w.byNode = node, nil
			setReady(pod, false)
		}
	case l.broken:
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	case time.Since(podspec.UnreadySince(pod)) >= cmp.Or(l.startup, startupTime):
		if m := w.machine(pod.Spec.NodeName); m.phase <= asking && !m.isBroken() {
			l.turnReady(pod)
		}
	}
}

// schedule takes the first node that fits, and has no taint that it should avoid. In a world
// that spreads, it goes on to prefer few pods of the workload, and then much room.
func (w *world) schedule(l *workload, pod *corev1.Pod) (best string) {
	var bestScore []int64
	for _, m := range w.machines {
		score := w.score(l, pod, m.node)
		if score != nil && (best == "" || slices.Compare(score, bestScore) < 0) {
			best, bestScore = m.node.Name, score
		}
	}
	return best
}

// score is nil if pod does not fit, and otherwise the lower the better.
func (w *world) score(l *workload, pod *corev1.Pod, node *corev1.Node) []int64 {
	siblings, free := int64(0), node.Status.Allocatable.Cpu().MilliValue()-pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	for _, other := range (snapshot{w}).PodsOn(node.Name) {
		if free -= other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue(); other.Labels["app"] == l.name {
			siblings++
		}
	}
	closed := node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoSchedule })
	switch {
	case closed || free < 0 || (l.apart && siblings > 0) || cmp.Or(pod.Spec.NodeSelector[corev1.LabelHostname], node.Name) != node.Name:
		return nil
	case w.spreads:
		return []int64{int64(len(node.Spec.Taints)), siblings, -free}
	default:
		return []int64{int64(len(node.Spec.Taints))}
	}
}
