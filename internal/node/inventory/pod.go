package inventory

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/probes"
)

// Source is where a pod's spec came from.
type Source string

// The sources.
const (
	FromAPI   Source = "api"
	FromFile  Source = "file"
	FromCache Source = "cache"
	// FromRuntime means that no spec is known, and Spec has only what CRI records.
	FromRuntime Source = "runtime"
)

// Pod is a pod with a live sandbox or a running container. Nobody modifies one.
type Pod struct {
	// Spec has the runtime's UID, and a container for each one that runs.
	Spec   *corev1.Pod
	Source Source
	// Object is the UID in the API server, which for a static pod is its
	// mirror's. It is empty if the pod is not known to be there.
	Object types.UID
	// Handover is the annotation as the sandbox has it.
	Handover string
	// DeletedAt is when the kubelet began to stop it, if Spec says that it has.
	DeletedAt time.Time
	// MaybeSignalled means that it was deleted, though Spec leaves that out, since
	// nothing shows that the kubelet began to stop it.
	MaybeSignalled bool
	// Learned names the containers for which Spec has the durations of earlier stops.
	Learned []string
	// Sandboxes has the IDs of those not yet stopped: usually one.
	Sandboxes []string
	// IPs are as the runtime reports them, so none on the host network.
	IPs []string
	// Running has the running containers, and Latest the ID of every
	// container's last attempt, by name.
	Running map[string]probes.Instance
	Latest  map[string]string
}

// UID is the pod's UID in the runtime.
func (p Pod) UID() string { return string(p.Spec.UID) }

// Ref names p's object in the API server.
func (p Pod) Ref() kube.Ref {
	return kube.Ref{Namespace: p.Spec.Namespace, Name: p.Spec.Name, UID: p.Object}
}

// InAPI returns the pods that have an object in the API server.
func InAPI(pods []Pod) []Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return pod.Object == "" })
}

// Annotate marks, in a plan of pods, whose spec is unknown and whose durations are learned.
func Annotate(plan api.Document, pods []Pod) api.Document {
	for i, pod := range pods {
		plan.Pods[i].Unordered = pod.Source == FromRuntime
		for j, c := range plan.Pods[i].Containers {
			plan.Pods[i].Containers[j].Learned = slices.Contains(pod.Learned, c.Name)
		}
	}
	return plan
}

// SpecsAsRunning returns [Pod.AsRunning] of each.
func SpecsAsRunning(pods []Pod) []*corev1.Pod { return each(pods, Pod.AsRunning) }

// Find returns the pod with that UID in the runtime.
func Find(pods []Pod, uid string) (Pod, bool) {
	if i := slices.IndexFunc(pods, func(p Pod) bool { return p.UID() == uid }); i >= 0 {
		return pods[i], true
	}
	return Pod{}, false
}

// RunningIDs returns those of the pods' running containers.
func RunningIDs(pods []Pod) map[string]bool {
	ids := map[string]bool{}
	for _, pod := range pods {
		for _, instance := range pod.Running {
			ids[instance.ID] = true
		}
	}
	return ids
}

// Graph returns the graph by which to stop p now. A pod that the kubelet has
// begun to stop gets the rest of its grace.
func (p Pod) Graph() ordering.Pod {
	graph := podspec.StrictGraph(p.Spec)
	for i, c := range graph.Containers {
		_, running := p.Running[c.Name]
		graph.Containers[i].Stopped = !running
	}
	if p.Spec.DeletionTimestamp != nil {
		graph.Elapsed = max(time.Millisecond, time.Since(p.DeletedAt))
	}
	return graph
}

// MayBeStopping reports whether anything shows that the kubelet is stopping p: it is
// deleted, evicted or past its deadline, its manifest is gone, or its work is done.
func (p Pod) MayBeStopping() bool {
	spec, status := p.Spec.Spec, p.Spec.Status
	overdue := spec.ActiveDeadlineSeconds != nil && status.StartTime != nil && time.Since(status.StartTime.Time) > podspec.Seconds(*spec.ActiveDeadlineSeconds)
	done := podspec.RestartPolicy(p.Spec) != corev1.RestartPolicyAlways &&
		!slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return p.Running[c.Name].ID != "" })
	return p.MaybeSignalled || p.Spec.DeletionTimestamp != nil || podspec.IsFinished(p.Spec) || podspec.Holds(p.Spec, corev1.DisruptionTarget) ||
		overdue || done || (podspec.IsStatic(p.Spec) && p.Source != FromFile)
}

// NotBegun returns a deleted pod as one that no kubelet has begun to stop.
func (p Pod) NotBegun(maybeSignalled bool) Pod {
	p.Spec, p.MaybeSignalled = new(*p.Spec), maybeSignalled
	p.Spec.DeletionTimestamp = nil
	p.Spec.Status.Conditions = slices.DeleteFunc(slices.Clone(p.Spec.Status.Conditions), func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason != corev1.PodReasonTerminationByKubelet
	})
	return p
}

// AsRunning returns p's spec with a status that says what the runtime says.
func (p Pod) AsRunning() *corev1.Pod {
	pod := *p.Spec
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	for name := range p.Running {
		state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: name, State: state})
	}
	return &pod
}

// Probed returns p for the address table.
func (p Pod) Probed(stopping bool) probes.Pod {
	// The status has the primary family first, and the node's addresses for a
	// pod on the host network. Otherwise it may lag behind the runtime.
	var ips []string
	for _, ip := range p.Spec.Status.PodIPs {
		if p.Spec.Spec.HostNetwork || slices.Contains(p.IPs, ip.IP) {
			ips = append(ips, ip.IP)
		}
	}
	for _, ip := range p.IPs {
		if !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return probes.Pod{
		Spec: p.Spec, Guessed: p.Source == FromRuntime, IPs: ips, Running: p.Running,
		Terminating: stopping || p.Spec.DeletionTimestamp != nil,
	}
}
