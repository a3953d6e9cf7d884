// Package podspec reads from a pod's spec and status what matters to its stop.
//
// It touches nothing.
package podspec

import (
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/ordering"
)

// longestGrace keeps sums of grace periods within a time.Duration.
const longestGrace = 50 * 365 * 24 * time.Hour

// restartsAlways is what makes an init container a sidecar.
func restartsAlways(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// Containers yields pod's containers in the order of the spec, with their roles.
func Containers(pod *corev1.Pod) iter.Seq2[*corev1.Container, ordering.Role] {
	return func(yield func(*corev1.Container, ordering.Role) bool) {
		for i := range pod.Spec.InitContainers {
			c, role := &pod.Spec.InitContainers[i], ordering.Init
			if restartsAlways(c) {
				role = ordering.Sidecar
			}
			if !yield(c, role) {
				return
			}
		}
		for i := range pod.Spec.Containers {
			if !yield(&pod.Spec.Containers[i], ordering.Main) {
				return
			}
		}
		for _, c := range pod.Spec.EphemeralContainers {
			if !yield(&corev1.Container{Name: c.Name}, ordering.Ephemeral) {
				return
			}
		}
	}
}

// Container returns the container of that name, or nil.
func Container(pod *corev1.Pod, name string) *corev1.Container {
	for c := range Containers(pod) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// PreStop returns c's preStop hook, or nil.
func PreStop(c *corev1.Container) *corev1.LifecycleHandler {
	if c.Lifecycle == nil {
		return nil
	}
	return c.Lifecycle.PreStop
}

// Seconds converts one of the API's grace periods. A negative one counts as 1 s.
func Seconds(n int64) time.Duration {
	if n < 0 {
		return time.Second
	}
	return time.Duration(min(n, int64(longestGrace/time.Second))) * time.Second
}

// Grace is the grace period that pod's spec asks for.
func Grace(pod *corev1.Pod) time.Duration {
	if n := pod.Spec.TerminationGracePeriodSeconds; n != nil {
		return Seconds(*n)
	}
	return corev1.DefaultTerminationGracePeriodSeconds * time.Second
}

// Graph returns pod's graph as this kubelet would build it, with the grace
// periods requested on top of a deletion that is already under way.
func Graph(pod *corev1.Pod, kubelet ordering.KubeletVersion, requests ...time.Duration) ordering.Pod {
	if n := pod.DeletionGracePeriodSeconds; n != nil {
		requests = append([]time.Duration{Seconds(*n)}, requests...)
	}
	graph := ordering.Pod{Order: kubelet.Order(), Grace: kubelet.Grace(Grace(pod), requests...)}
	isRunning := running(pod)
	for c, role := range Containers(pod) {
		container := ordering.Container{Name: c.Name, Role: role, Stopped: !isRunning(c.Name, role), ExitsAfter: ExitTime(pod, c).Duration}
		if hook := PreStop(c); hook != nil && (hook.Sleep == nil || kubelet.Sleeps()) {
			container.HasHook, container.HookTakes = true, HookLength(pod, c).Duration
		}
		graph.Containers = append(graph.Containers, container)
	}
	return graph
}

// StrictGraph returns the graph by which winddown itself stops pod.
func StrictGraph(pod *corev1.Pod) ordering.Pod {
	graph := Graph(pod, 0)
	graph.Order = ordering.Strict
	return graph
}

// running goes by pod's status. A pod without one is taken to be fully started.
func running(pod *corev1.Pod) func(name string, role ordering.Role) bool {
	s := pod.Status
	statuses := slices.Concat(s.InitContainerStatuses, s.ContainerStatuses, s.EphemeralContainerStatuses)
	if len(statuses) == 0 && (s.Phase == "" || s.Phase == corev1.PodRunning) {
		return func(_ string, role ordering.Role) bool { return role == ordering.Main || role == ordering.Sidecar }
	}
	names := map[string]bool{}
	for _, status := range statuses {
		names[status.Name] = status.State.Running != nil
	}
	return func(name string, _ ordering.Role) bool { return names[name] }
}
