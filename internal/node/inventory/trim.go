package inventory

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
)

var keptAnnotations = []string{podspec.ConfigSource, podspec.ConfigMirror, podspec.SafeToEvict, podspec.SafeToEvictVolumes}

// trim returns what may go to disk of pod. It names what to keep, so that a
// secret in env, args or a foreign annotation never does.
func trim(pod *corev1.Pod) *corev1.Pod {
	t := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences, Generation: pod.Generation,
			DeletionTimestamp: pod.DeletionTimestamp, DeletionGracePeriodSeconds: pod.DeletionGracePeriodSeconds,
		},
		Spec: corev1.PodSpec{
			InitContainers: each(pod.Spec.InitContainers, trimContainer),
			Containers:     each(pod.Spec.Containers, trimContainer),
			EphemeralContainers: each(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) corev1.EphemeralContainer {
				return corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: c.Name}}
			}),
			Volumes:                       each(pod.Spec.Volumes, trimVolume),
			TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
			RestartPolicy:                 pod.Spec.RestartPolicy,
			HostNetwork:                   pod.Spec.HostNetwork,
			Priority:                      pod.Spec.Priority,
			PriorityClassName:             pod.Spec.PriorityClassName,
			ReadinessGates:                pod.Spec.ReadinessGates,
		},
		Status: corev1.PodStatus{
			PodIPs: pod.Status.PodIPs, ObservedGeneration: pod.Status.ObservedGeneration,
			Conditions: each(pod.Status.Conditions, func(c corev1.PodCondition) corev1.PodCondition {
				return corev1.PodCondition{Type: c.Type, Status: c.Status}
			}),
			InitContainerStatuses: each(pod.Status.InitContainerStatuses, trimStatus),
			ContainerStatuses:     each(pod.Status.ContainerStatuses, trimStatus),
		},
	}
	for key, value := range pod.Annotations {
		if domain, _, _ := strings.Cut(key, "/"); strings.HasSuffix("."+domain, ".winddown.dev") || slices.Contains(keptAnnotations, key) {
			metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, value)
		}
	}
	return t
}

func trimContainer(c corev1.Container) corev1.Container {
	t := corev1.Container{
		Name: c.Name, RestartPolicy: c.RestartPolicy, Ports: c.Ports, StartupProbe: c.StartupProbe, ReadinessProbe: c.ReadinessProbe,
		VolumeMounts: c.VolumeMounts, RestartPolicyRules: c.RestartPolicyRules,
	}
	if hook := podspec.PreStop(&c); hook != nil {
		t.Lifecycle = &corev1.Lifecycle{PreStop: hook}
	}
	return t
}

func trimVolume(v corev1.Volume) corev1.Volume {
	t := corev1.Volume{Name: v.Name, VolumeSource: corev1.VolumeSource{
		EmptyDir: v.EmptyDir, HostPath: v.HostPath, PersistentVolumeClaim: v.PersistentVolumeClaim,
		NFS: v.NFS, ISCSI: v.ISCSI, RBD: v.RBD, CephFS: v.CephFS, FC: v.FC,
	}}
	if v.Ephemeral != nil {
		t.Ephemeral = &corev1.EphemeralVolumeSource{}
	}
	if v.CSI != nil {
		t.CSI = &corev1.CSIVolumeSource{Driver: v.CSI.Driver}
	}
	return t
}

func trimStatus(s corev1.ContainerStatus) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: s.Name, ContainerID: s.ContainerID, Ready: s.Ready, Started: s.Started}
}

func each[T, U any](items []T, f func(T) U) []U {
	var mapped []U
	for _, item := range items {
		mapped = append(mapped, f(item))
	}
	return mapped
}
