package policy

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// Laggard is a pod that is not ready after a shutdown. It is zero if there is none.
type Laggard struct {
	// Node is empty for a pod that has none yet.
	Pod, Node string
	// NeedsScheduler means that some pod has yet to be made or to get a node.
	NeedsScheduler bool
}

func (l *Laggard) add(workload string, m *member) {
	if l.NeedsScheduler = l.NeedsScheduler || m.node == ""; l.Pod == "" {
		l.Pod, l.Node = namespaceOf(workload)+"/"+m.name, m.node
	}
}

func namespaceOf(workload string) string {
	namespace, _, _ := strings.Cut(workload, "/")
	return namespace
}

// readyBefore counts, by workload, the pods with that fate that were ready.
func readyBefore(before map[types.UID]resource.Decision, fate api.Fate) map[string]int {
	counts := map[string]int{}
	for _, d := range before {
		if d.Ready && d.Fate == fate {
			counts[d.Workload]++
		}
	}
	return counts
}

// Unrecovered finds a pod that stayed with a node, and is not as ready as before the
// shutdown. It goes by workloads, since a pod may have been made anew.
func (view *View) Unrecovered(node string, before map[types.UID]resource.Decision) (l Laggard) {
	missing := readyBefore(before, api.Stays)
	for _, workload := range slices.Sorted(maps.Keys(missing)) {
		var unready []*member
		for _, m := range view.membersOf(namespaceOf(workload)).byWorkload[workload] {
			if m.node == node && m.ready {
				missing[workload]--
			} else if (m.node == node || m.node == "") && m.comesBack {
				unready = append(unready, m)
			}
		}
		if missing[workload] <= 0 {
			continue
		}
		l.NeedsScheduler = l.NeedsScheduler || len(unready) < missing[workload]
		for _, m := range unready {
			l.add(workload, m)
		}
		// Any other workload may have been scaled down, or have finished.
		if strings.Contains(workload, "/DaemonSet/") && len(view.membersOf(namespaceOf(workload)).byWorkload[workload]) > 0 && l.Pod == "" {
			l.Pod = "of " + workload
		}
	}
	return l
}

// countReplicas notes what [View.Unreplaced] goes by. Only a shutdown that can wait is asked about that.
func (t *trial) countReplicas() {
	for _, p := range t.Pods {
		if surge := podspec.SurgeOf(p.Spec); surge != nil {
			p.readyReplicas = surge.Ready
		} else if t.AwaitsWork && p.Fate == api.Moves {
			p.readyReplicas = countReady(t.siblingsOf(p.Spec))
		}
	}
}

func countReady(members []*member) (count int) {
	for _, m := range members {
		count += one(m.ready && !m.surged)
	}
	return count
}

// Unreplaced finds a replacement that is not ready, for a workload that has fewer ready pods than before. It
// knows a replacement by its having been made between from and to, and passes over one whose node is leaving too.
func (view *View) Unreplaced(node string, before map[types.UID]resource.Decision, from, to time.Time) (l Laggard) {
	had := map[string]int{}
	for _, d := range before {
		had[d.Workload] = max(had[d.Workload], d.ReadyReplicas)
	}
	for _, workload := range slices.Sorted(maps.Keys(readyBefore(before, api.Moves))) {
		members := view.membersOf(namespaceOf(workload)).byWorkload[workload]
		if countReady(members) >= had[workload] {
			continue
		}
		for _, m := range members {
			_, leaves := view.leavers[m.node]
			if isNew := !m.created.Before(from.Truncate(time.Second)) && !m.created.After(to); isNew && !m.ready && m.comesBack && !m.runsToEnd && (!leaves || m.node == node) {
				l.add(workload, m)
			}
		}
	}
	return l
}
