package graph

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// Class is what a pod is to its node. Each pod has exactly one.
type Class string

// The classes.
const (
	Workloads   Class = "workloads"
	Volumes     Class = "volumes"
	Storage     Class = "storage"
	DaemonSets  Class = "daemonsets"
	Critical    Class = "critical"
	HostNetwork Class = "host-network"
	APIServer   Class = "api-server"
	Etcd        Class = "etcd"
)

var (
	// required has the classes that need a wave, in their default order. Unless a
	// wave names Storage, it shares that of DaemonSets.
	required = []Class{Workloads, Volumes, DaemonSets, Critical, HostNetwork, APIServer, Etcd}
	// Classes lists them all.
	Classes = slices.Insert(slices.Clone(required), 2, Storage)
)

// ClassOf returns pod's class.
func ClassOf(pod *corev1.Pod) Class {
	declared, critical := Class(pod.Annotations[api.ClassAnnotation]), podspec.IsCritical(pod)
	switch {
	case slices.Contains(Classes, declared):
		return declared
	case critical && isComponent(pod, "etcd") && !podspec.ProvidesStorage(pod):
		return Etcd
	case critical && isComponent(pod, "kube-apiserver"):
		return APIServer
	case critical && pod.Spec.HostNetwork:
		return HostNetwork
	case critical:
		return Critical
	case podspec.ProvidesStorage(pod):
		return Storage
	case podspec.Owner(pod) == "DaemonSet":
		return DaemonSets
	case podspec.HasPersistentVolume(pod):
		return Volumes
	default:
		return Workloads
	}
}

func isComponent(pod *corev1.Pod, name string) bool {
	return pod.Labels["component"] == name || podspec.Container(pod, name) != nil
}

// IsControlPlane reports whether the API server may go down with pod.
func IsControlPlane(pod *corev1.Pod) bool {
	class := ClassOf(pod)
	return class == APIServer || class == Etcd
}

// volumeRole says whether other pods' volumes may depend on pod, for their storage or
// their network. A storage server also has a tier.
func volumeRole(pod *corev1.Pod) (provides bool, tier podspec.StorageTier) {
	switch class := ClassOf(pod); {
	case class == Workloads, class == Volumes, class == APIServer, class == Etcd:
		return false, podspec.NoStorage
	case podspec.ProvidesStorage(pod):
		return true, podspec.StorageTierOf(pod)
	case class == Storage && podspec.HasPersistentVolume(pod):
		return true, podspec.StorageGateway
	case class == Storage:
		return true, podspec.StorageEngine
	default:
		return podspec.ProvidesNetwork(pod), podspec.NoStorage
	}
}

// ServesVolumes reports whether pod is a storage server, by what it is or by its class.
func ServesVolumes(pod *corev1.Pod) bool {
	_, tier := volumeRole(pod)
	return tier != podspec.NoStorage
}
