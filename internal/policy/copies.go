package policy

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// This file answers whether a pod may run twice, as far as that depends on other objects.
// [graph.Decide] adds what the pod's own spec says.

// WhyNoSurge says why pod's replacement must not be started ahead of its eviction, or is empty.
func WhyNoSurge(owners Owners, pod *corev1.Pod) string {
	if podspec.Owner(pod) != "ReplicaSet" {
		return noDeployment
	}
	move := graph.Decide(pod, graph.Surroundings{Held: whyHeld(owners, pod, nil), OneCopy: whyOneCopy(owners, pod)}, graph.Default())
	for _, s := range owners.Services(pod.Namespace) {
		if pinsRevision(s) && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			return cmp.Or(move.WhyNotFirst, pinnedBy(s.Name))
		}
	}
	return cmp.Or(move.WhyNotFirst, whyNotReplaced(owners, pod))
}

// whyNoSurge is [WhyNoSurge] for a pod that is known to be allowed a second copy.
func (t *trial) whyNoSurge(pod *corev1.Pod) string {
	if t.Presence != Whole {
		return "no controller runs"
	} else if t.NoSurges {
		return "the controller's surges are turned off"
	}
	for _, s := range t.namespace(pod.Namespace).listings[pod.UID] {
		if s.pinsRevision {
			return pinnedBy(s.Name)
		}
	}
	return whyNotReplaced(t.snapshot, pod)
}

const noDeployment = "it is not a Deployment's"

func pinsRevision(s *corev1.Service) bool { return s.Spec.Selector[podspec.TemplateHash] != "" }

func pinnedBy(service string) string {
	return fmt.Sprintf("Service %s selects it by %s", service, podspec.TemplateHash)
}

// whyNotReplaced says why pod's ReplicaSet would make no other if pod lost its label.
func whyNotReplaced(owners Owners, pod *corev1.Pod) string {
	switch set := replicaSetOf(owners, pod); {
	case !isApps(metav1.GetControllerOfNoCopy(set), "Deployment"), set.UID != metav1.GetControllerOfNoCopy(pod).UID, set.Spec.Selector.MatchLabels[podspec.TemplateHash] == "":
		return noDeployment
	case !wantsPods(set):
		return "its ReplicaSet would not replace it"
	default:
		return ""
	}
}

func wantsPods(set *appsv1.ReplicaSet) bool {
	return set.Name != "" && set.DeletionTimestamp == nil && ptr.Deref(set.Spec.Replicas, 1) > 0
}

func isApps(owner *metav1.OwnerReference, kind string) bool {
	return owner != nil && owner.Kind == kind && owner.APIVersion == appsv1.SchemeGroupVersion.String()
}

func replicaSetOf(owners Owners, pod *corev1.Pod) *appsv1.ReplicaSet {
	return owners.ReplicaSet(pod.Namespace, metav1.GetControllerOfNoCopy(pod).Name)
}

// volumeOf is empty for a claim that is gone, or not bound.
func volumeOf(owners Owners, namespace, claim string) corev1.PersistentVolumeSpec {
	if name := owners.Claim(namespace, claim).Spec.VolumeName; name != "" {
		return owners.Volume(name).Spec
	}
	return corev1.PersistentVolumeSpec{}
}

func whyHeld(owners Owners, pod *corev1.Pod, nodesWith func(key, value string) int) string {
	return podspec.WhyHeld(pod, func(claim string) (bool, error) {
		return nodespec.TiesToNode(volumeOf(owners, pod.Namespace, claim), nodesWith), nil
	})
}

// whyOneCopy takes the pod of a ReplicaSet.
func whyOneCopy(owners Owners, pod *corev1.Pod) string {
	switch owner := metav1.GetControllerOfNoCopy(replicaSetOf(owners, pod)); {
	case owner == nil || pod.Annotations[api.ReplaceAnnotation] == api.ReplaceFirst:
	case !isApps(owner, "Deployment"):
		return "it is not known whether its " + owner.Kind + " allows an extra pod"
	case !allowsExtraPod(owners.Deployment(pod.Namespace, owner.Name).Spec.Strategy):
		return "its Deployment's strategy allows no extra pod"
	}
	for _, v := range pod.Spec.Volumes {
		if isExclusive(owners, pod.Namespace, v) {
			return fmt.Sprintf("only one node may mount its volume %q", v.Name)
		}
	}
	return ""
}

func isExclusive(owners Owners, namespace string, v corev1.Volume) bool {
	if claim := v.PersistentVolumeClaim; claim != nil {
		modes := owners.Claim(namespace, claim.ClaimName).Spec.AccessModes
		readers := slices.Contains(modes, corev1.ReadOnlyMany) && (claim.ReadOnly || len(modes) == 1)
		return !readers && !slices.Contains(modes, corev1.ReadWriteMany)
	}
	return v.ISCSI != nil || v.FC != nil || v.RBD != nil || v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil ||
		v.AzureDisk != nil || v.Cinder != nil || v.VsphereVolume != nil
}

func allowsExtraPod(s appsv1.DeploymentStrategy) bool {
	if s.RollingUpdate == nil || s.RollingUpdate.MaxSurge == nil {
		return s.Type != appsv1.RecreateDeploymentStrategyType
	}
	extra, err := intstr.GetScaledValueFromIntOrPercent(s.RollingUpdate.MaxSurge, 1, true)
	return err == nil && extra > 0
}
