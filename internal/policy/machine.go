package policy

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/winddown-dev/winddown/internal/api"
)

// MachineKind is KubeVirt's for a virtual machine that runs.
var MachineKind = schema.GroupVersionKind{Group: "kubevirt.io", Version: "v1", Kind: "VirtualMachineInstance"}

// Machine has the fields of a [MachineKind] by which KubeVirt answers an eviction.
type Machine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		EvictionStrategy string `json:"evictionStrategy"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// whyNoMigration says why an eviction would not move pod's virtual machine, or is empty. KubeVirt
// gives each machine the cluster's default strategy when it starts.
func (view *View) whyNoMigration(pod *corev1.Pod) string {
	i := slices.IndexFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == MachineKind.Kind })
	switch m := view.snapshot.Machine(pod.Namespace, pod.OwnerReferences[i].Name); {
	case m.Name == "" || m.Spec.EvictionStrategy == "External":
		return ""
	case cmp.Or(m.Spec.EvictionStrategy, "None") == "None":
		return "its virtual machine has no evictionStrategy that migrates it"
	case !meta.IsStatusConditionTrue(m.Status.Conditions, "LiveMigratable"):
		return "its virtual machine cannot be migrated live"
	default:
		return ""
	}
}

// fateOfMachine takes a virtual machine's pod, which can migrate only while both copies have room.
func (t *trial) fateOfMachine(p *Pod) (_ api.Fate, why string) {
	if why = t.whyNoMigration(p.Spec); why != "" {
		return api.Lost, why
	}
	if why = t.departure.Place(t.requestFor(p)); why != "" {
		p.cramped = true
		return api.Lost, why
	}
	return api.Moves, ""
}
