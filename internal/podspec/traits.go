package podspec

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Annotations that the kubelet puts on the pods it runs.
const (
	ConfigSource = "kubernetes.io/config.source"
	ConfigMirror = corev1.MirrorPodAnnotationKey
)

// CriticalPriority is the lowest priority of the system's own pods.
const CriticalPriority = 2_000_000_000

// SystemPriorities are the priority classes that every cluster has.
var SystemPriorities = map[string]int32{
	"system-cluster-critical": CriticalPriority,
	"system-node-critical":    CriticalPriority + 1000,
}

// Key is "namespace/name".
func Key(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// Priority is the number that the kubelet goes by. It never looks a class up.
func Priority(pod *corev1.Pod) int32 {
	if pod.Spec.Priority == nil {
		return 0
	}
	return *pod.Spec.Priority
}

// Owner is the kind of pod's controller, or empty.
func Owner(pod *corev1.Pod) string {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return ref.Kind
	}
	return ""
}

// Workload is the same for the pods of one workload, across its rollouts.
func Workload(pod *corev1.Pod) string {
	if surge := SurgeOf(pod); surge != nil {
		return surge.Workload
	}
	kind, name := "Pod", pod.Name
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		kind, name = owner.Kind, strings.TrimSuffix(owner.Name, "-"+pod.Labels[TemplateHash])
	}
	return pod.Namespace + "/" + kind + "/" + name
}

// IsStatic reports whether pod is a static pod or the mirror of one.
func IsStatic(pod *corev1.Pod) bool {
	source := pod.Annotations[ConfigSource]
	return (source != "" && source != "api") || pod.Annotations[ConfigMirror] != ""
}

// IsCritical reports whether pod is one of the system's own.
func IsCritical(pod *corev1.Pod) bool {
	_, system := SystemPriorities[pod.Spec.PriorityClassName]
	return system || Priority(pod) >= CriticalPriority || IsStatic(pod)
}

// IsJob reports whether pod belongs to a Job. Labels count too, as they are all
// that the runtime keeps of a pod whose spec is unknown.
func IsJob(pod *corev1.Pod) bool {
	if owner := Owner(pod); owner != "" {
		return owner == "Job"
	}
	return pod.Labels["batch.kubernetes.io/job-name"] != "" ||
		(pod.Labels["job-name"] != "" && pod.Labels["controller-uid"] != "")
}

// RunsToCompletion reports whether pod ends as Succeeded once its containers have exited 0.
func RunsToCompletion(pod *corev1.Pod) bool {
	return IsJob(pod) || RestartPolicy(pod) != corev1.RestartPolicyAlways
}

// RestartPolicy is the one by which pod as a whole lives on. Each container may have a policy
// of its own, so that is the most lasting among them. A rule that restarts a container after an
// exit with 0 counts as Always. No other rule is sure to apply.
func RestartPolicy(pod *corev1.Pod) corev1.RestartPolicy {
	own := cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if len(pod.Spec.Containers) == 0 {
		return own
	}
	policy := corev1.RestartPolicyNever
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		switch each := corev1.RestartPolicy(ptr.Deref(c.RestartPolicy, corev1.ContainerRestartPolicy(own))); {
		case each == corev1.RestartPolicyAlways || slices.ContainsFunc(c.RestartPolicyRules, restartsOnSuccess):
			return corev1.RestartPolicyAlways
		case each == corev1.RestartPolicyOnFailure:
			policy = each
		}
	}
	return policy
}

func restartsOnSuccess(rule corev1.ContainerRestartRule) bool {
	codes := rule.ExitCodes
	return codes != nil && slices.Contains(codes.Values, 0) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn)
}

// ResumesInPlace reports whether pod runs to completion, and if interrupted is better run
// again by its kubelet than failed: nobody would replace it, or it has data on its node.
func ResumesInPlace(pod *corev1.Pod) bool {
	return RestartPolicy(pod) == corev1.RestartPolicyOnFailure && (!IsJob(pod) || WhyHeld(pod, nil) != "")
}

// IsReady reports whether pod's status has Ready true.
func IsReady(pod *corev1.Pod) bool { return Holds(pod, corev1.PodReady) }

// HasHostPort reports whether traffic can reach pod at the node's own address.
func HasHostPort(pod *corev1.Pod) bool {
	for c := range Containers(pod) {
		for _, p := range c.Ports {
			if p.HostPort != 0 || pod.Spec.HostNetwork {
				return true
			}
		}
	}
	return false
}

// HasPersistentVolume reports whether pod mounts storage that outlives it.
func HasPersistentVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.CSI != nil ||
			v.NFS != nil || v.ISCSI != nil || v.RBD != nil || v.CephFS != nil || v.FC != nil
	})
}

// ProvidesNetwork reports whether the node's traffic may depend on pod: it is
// one of the node's agents, and on the host network or a CNI plugin.
func ProvidesNetwork(pod *corev1.Pod) bool {
	return (Owner(pod) == "DaemonSet" || IsCritical(pod)) &&
		(pod.Spec.HostNetwork || hasHostPath(pod, func(p string) bool { return strings.Contains(p, "/cni") }))
}

func hasHostPath(pod *corev1.Pod, match func(string) bool) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && match(path.Clean(v.HostPath.Path))
	})
}

// Slim drops the bulk of pod that has no bearing on its stop.
func Slim(pod *corev1.Pod) {
	pod.ManagedFields, pod.Spec.Affinity, pod.Spec.Tolerations = nil, nil, nil
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	for c := range Containers(pod) {
		c.Resources, c.SecurityContext, c.LivenessProbe = corev1.ResourceRequirements{}, nil, nil
	}
}
