package nodespec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const csiPrefix = "kubernetes.io/csi/"

// CSIVolumeName is what a Node's status calls a CSI volume.
func CSIVolumeName(driver, handle string) string { return csiPrefix + driver + "^" + handle }

// CSIDriverOf returns the driver in such a name.
func CSIDriverOf(name corev1.UniqueVolumeName) string {
	driver, _, _ := strings.Cut(strings.TrimPrefix(string(name), csiPrefix), "^")
	return driver
}

// TiesToNode reports whether a volume's data is on one node. It knows a CSI driver for
// local disks by an affinity that only one node meets. nodesWith counts the nodes that have a
// label. If it is nil, that holds for any key but a zone's or a region's.
func TiesToNode(v corev1.PersistentVolumeSpec, nodesWith func(key, value string) int) bool {
	if v.Local != nil || v.HostPath != nil {
		return true
	}
	if v.NodeAffinity == nil || v.NodeAffinity.Required == nil {
		return false
	}
	return slices.ContainsFunc(v.NodeAffinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			if nodesWith != nil && r.Operator == corev1.NodeSelectorOpIn && slices.ContainsFunc(r.Values, func(value string) bool { return nodesWith(r.Key, value) > 1 }) {
				return false
			}
			return !strings.HasSuffix(r.Key, "zone") && !strings.HasSuffix(r.Key, "region")
		})
	})
}
