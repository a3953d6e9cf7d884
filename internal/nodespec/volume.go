package nodespec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// TiesToNode reports whether a volume's data is on one node. It knows a CSI driver for
// local disks by an affinity narrower than a zone.
func TiesToNode(v corev1.PersistentVolumeSpec) bool {
	if v.Local != nil || v.HostPath != nil {
		return true
	}
	if v.NodeAffinity == nil || v.NodeAffinity.Required == nil {
		return false
	}
	return slices.ContainsFunc(v.NodeAffinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			return !strings.HasSuffix(r.Key, "zone") && !strings.HasSuffix(r.Key, "region")
		})
	})
}
