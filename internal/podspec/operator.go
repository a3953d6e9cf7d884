package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Operator is the program that looks after a pod. It is zero for a pod that has none.
type Operator struct {
	// Name is that of its object, as in "Cluster shop/db", or else its own.
	Name string
	// AnswersEvictions means that it takes a real eviction as its cue, with or without a disruption budget.
	AnswersEvictions bool
	// Migrates means that it moves the pod's work to another node, and interrupts no client.
	Migrates bool
}

// OperatorOf goes by pod's owners. The cases below are those that the owners do not tell.
func OperatorOf(pod *corev1.Pod) Operator {
	o := Operator{Name: CustomOwner(pod)}
	switch {
	case hasOwner(pod, "VirtualMachineInstance"): // KubeVirt's eviction webhook starts a live migration
		o.AnswersEvictions, o.Migrates = true, true
	case hasOwner(pod, "StrimziPodSet"): // its drain cleaner refuses the eviction, and has the pod rolled
		o.AnswersEvictions = true
	case o.Name != "":
	case pod.Labels["application"] == "spilo" && pod.Labels["cluster-name"] != "": // Zalando's operator sets no owners by default
		o.Name = "postgresql " + pod.Namespace + "/" + pod.Labels["cluster-name"]
	case pod.Labels["rook_cluster"] != "" && !IsJob(pod): // the budget of Rook's monitors has no owner
		o.Name = "Rook in " + pod.Namespace
	}
	return o
}

// CustomOwner names the first custom resource that owns object, or is empty.
func CustomOwner(object metav1.Object) string {
	owners := object.GetOwnerReferences()
	i := slices.IndexFunc(owners, func(o metav1.OwnerReference) bool {
		group, _, _ := strings.Cut(o.APIVersion, "/")
		return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
	})
	if i < 0 {
		return ""
	}
	return owners[i].Kind + " " + object.GetNamespace() + "/" + owners[i].Name
}

// IsRemade reports whether pod is known never to finish, and to be made again when it is
// needed, whatever its restartPolicy says.
func IsRemade(pod *corev1.Pod) bool {
	return !IsJob(pod) && (knownTierOf(pod) != NoStorage || pod.Labels["kubevirt.io"] == "hotplug-disk")
}
