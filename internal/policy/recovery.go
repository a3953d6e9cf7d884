package policy

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
)

// Unrecovered names a pod that stayed with a node, and is not as ready as before the
// shutdown. It goes by workloads, since a pod may have been made anew. It is empty once
// the node has recovered.
func (r *Round) Unrecovered(node string, before map[types.UID]resource.Decision) string {
	missing := map[string]int{}
	for _, d := range before {
		missing[d.Workload] += one(d.Ready && d.Fate == api.Stays)
	}
	for _, workload := range slices.Sorted(maps.Keys(missing)) {
		namespace, _, _ := strings.Cut(workload, "/")
		var unready string
		for _, m := range r.membersOf(namespace).byWorkload[workload] {
			if m.node == node && m.ready {
				missing[workload]--
			} else if (m.node == node || m.node == "") && m.comesBack {
				unready = namespace + "/" + m.name
			}
		}
		if missing[workload] > 0 && unready != "" {
			return unready
		}
	}
	return ""
}
