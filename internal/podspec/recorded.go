package podspec

import (
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// What the kubelet records of a spec in a container's annotations in the
// runtime. Nothing there says which container is a sidecar.
const (
	RecordedGrace = "io.kubernetes.pod.terminationGracePeriod"
	RecordedHook  = "io.kubernetes.container.preStopHandler"
	RecordedPorts = "io.kubernetes.container.ports"
)

// AddRecorded completes pod from a container's annotations in the runtime. A
// container that pod lacks becomes a main one. What does not parse is left
// out, as it must not prevent a stop.
func AddRecorded(pod *corev1.Pod, name string, annotations map[string]string) {
	c := Container(pod, name)
	if c == nil {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name})
		c = Container(pod, name)
	}
	var hook corev1.LifecycleHandler
	if PreStop(c) == nil && json.Unmarshal([]byte(annotations[RecordedHook]), &hook) == nil {
		c.Lifecycle = &corev1.Lifecycle{PreStop: &hook}
	}
	var ports []corev1.ContainerPort
	if c.Ports == nil && json.Unmarshal([]byte(annotations[RecordedPorts]), &ports) == nil {
		c.Ports = ports
	}
	if grace, err := strconv.ParseInt(annotations[RecordedGrace], 10, 64); err == nil && pod.Spec.TerminationGracePeriodSeconds == nil {
		pod.Spec.TerminationGracePeriodSeconds = &grace
	}
}
