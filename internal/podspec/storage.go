package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// StorageTier is a pod's place in a storage system. A tier stops after the pods
// that use volumes and after every lower tier.
type StorageTier int

const (
	// NoStorage is a pod on which no volume depends.
	NoStorage StorageTier = iota
	// StorageGateway serves volumes out of another storage system or a remote one.
	StorageGateway
	// StorageEngine holds the data, or carries each read and write to it.
	StorageEngine
	// StorageControl is what engines and unmounts need: monitors, metadata and CSI node plugins.
	StorageControl
)

// storagePods lists the pods of well-known storage systems. A rule names a label
// and its values, a container, an owner's kind or the start of a pod's name.
var storagePods = []storageRule{
	// Longhorn: longhorn-manager's datastore and the chart's network policies.
	{tier: StorageGateway, label: "longhorn.io/component", values: "share-manager", owner: "ShareManager"},
	{tier: StorageEngine, label: "longhorn.io/component", values: "instance-manager backing-image-manager", owner: "InstanceManager"},
	{tier: StorageControl, label: "app", values: "longhorn-manager"},
	// Rook: the AppName constants under pkg/operator/ceph. Mountpoint and JuiceFS may mount from an RGW.
	{tier: StorageGateway, label: "app", values: "rook-ceph-mds rook-ceph-nfs rook-ceph-nvmeof"},
	{tier: StorageEngine, label: "app", values: "rook-ceph-osd rook-ceph-rgw"},
	{tier: StorageControl, label: "app", values: "rook-ceph-mon rook-ceph-floating-mon rook-ceph-mgr"},
	// Mountpoint for Amazon S3: the CSI driver's mppod package.
	{tier: StorageGateway, label: "s3.csi.aws.com/mountpoint-version"},
	// JuiceFS: PodTypeValue in the CSI driver.
	{tier: StorageGateway, label: "app.kubernetes.io/name", values: "juicefs-mount"},
	// OpenEBS Mayastor: the chart in mayastor-extensions. Its etcd is a stock one, named after the release.
	{tier: StorageEngine, label: "app", values: "io-engine"},
	{tier: StorageControl, container: "agent-ha-cluster"},
	{tier: StorageControl, container: "agent-ha-node"},
	{tier: StorageControl, prefix: "mayastor-etcd"},
	{tier: StorageControl, prefix: "openebs-etcd"},
	// OpenEBS Jiva and cStor: their volume templates. An iSCSI target writes to its replicas, so it stops first.
	{tier: StorageGateway, label: "openebs.io/controller", values: "jiva-controller"},
	{tier: StorageEngine, label: "openebs.io/replica", values: "jiva-replica"},
	{tier: StorageGateway, container: "jiva-controller"},
	{tier: StorageEngine, container: "jiva-replica"},
	{tier: StorageGateway, label: "openebs.io/target", values: "cstor-target"},
	{tier: StorageEngine, label: "app", values: "cstor-pool"},
	// Portworx: the pod selectors of its operator.
	{tier: StorageEngine, label: "name", values: "portworx"},
	{tier: StorageControl, label: "name", values: "portworx-api", prefix: "portworx-kvdb"},
	// LINSTOR: the Piraeus operator's resources.
	{tier: StorageGateway, prefix: "linstor-csi-nfs-server"},
	{tier: StorageEngine, label: "app.kubernetes.io/component", values: "linstor-satellite", container: "linstor-satellite"},
	{tier: StorageControl, label: "app.kubernetes.io/component", values: "linstor-controller", container: "linstor-controller"},
	// NFS servers: OpenEBS' dynamic provisioner, and the names in the examples of csi-driver-nfs and nfs-ganesha's provisioner.
	{tier: StorageGateway, label: "openebs.io/nfs-server", container: "nfs-server"},
	{tier: StorageGateway, label: "app", values: "nfs-server nfs-provisioner nfs-server-provisioner"},
}

// storageRule matches a pod that meets any one of its criteria.
type storageRule struct {
	tier StorageTier
	// values are separated by spaces. Without any, the label's presence is enough.
	label, values            string
	container, owner, prefix string
}

func (r storageRule) matches(pod *corev1.Pod) bool {
	value, labelled := pod.Labels[r.label]
	return (labelled && (r.values == "" || (strings.Contains(r.values, value) && slices.Contains(strings.Fields(r.values), value)))) ||
		(r.container != "" && Container(pod, r.container) != nil) ||
		(r.prefix != "" && strings.HasPrefix(pod.Name, r.prefix)) ||
		hasOwner(pod, r.owner)
}

// hasOwner looks at every owner, whether or not it is marked as the controller.
func hasOwner(pod *corev1.Pod, kind string) bool {
	for _, ref := range pod.OwnerReferences {
		if kind != "" && ref.Kind == kind {
			return true
		}
	}
	return false
}

// StorageTierOf returns pod's tier. It reads only what the spec cache keeps, so
// the answer is the same without an API server. A pod of an unknown system is
// judged by what it takes from the host, and in doubt counts as storage: to stop
// a pod late costs seconds, and to stop a server early costs data.
func StorageTierOf(pod *corev1.Pod) StorageTier {
	switch known := knownTierOf(pod); {
	case known != NoStorage:
		return known
	case hasHostPath(pod, func(p string) bool { return strings.Contains(p, "/kubelet/plugins") }):
		return StorageControl
	case hasHostPath(pod, func(p string) bool { return p == "/dev" }) || writesHostRoot(pod):
		return StorageEngine
	case hasHostPath(pod, func(p string) bool { return p == "/dev/fuse" }) || hasMount(pod, isBidirectional) || servesNFS(pod):
		return StorageGateway
	}
	return NoStorage
}

// knownTierOf goes only by the list of well-known systems.
func knownTierOf(pod *corev1.Pod) StorageTier {
	for _, rule := range storagePods {
		if rule.matches(pod) {
			return rule.tier
		}
	}
	return NoStorage
}

// ProvidesStorage reports whether other pods' volumes may depend on pod.
func ProvidesStorage(pod *corev1.Pod) bool { return StorageTierOf(pod) != NoStorage }

// writesHostRoot leaves out monitoring agents such as node_exporter, which mount the root read-only.
func writesHostRoot(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && path.Clean(v.HostPath.Path) == "/" &&
			!hasMount(pod, func(m corev1.VolumeMount) bool { return m.Name == v.Name && m.ReadOnly })
	})
}

func isBidirectional(m corev1.VolumeMount) bool {
	return m.MountPropagation != nil && *m.MountPropagation == corev1.MountPropagationBidirectional
}

func hasMount(pod *corev1.Pod, match func(corev1.VolumeMount) bool) bool {
	for c := range Containers(pod) {
		if slices.ContainsFunc(c.VolumeMounts, match) {
			return true
		}
	}
	return false
}

func servesNFS(pod *corev1.Pod) bool {
	for c := range Containers(pod) {
		if slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == 2049 }) {
			return true
		}
	}
	return false
}
