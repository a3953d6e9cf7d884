package policy

import (
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// This file lets a view play a granted turn to its end.

// elsewhere is the node of a pod that has moved. It never leaves.
const elsewhere = "(elsewhere)"

// Startup is how long the slowest of the node's ready pods with that fate is expected to take to be ready again.
func (v *Verdict) Startup(fate api.Fate) (longest time.Duration) {
	for _, p := range v.Pods {
		if p.Fate == fate && podspec.IsReady(p.Spec) {
			longest = max(longest, startupOf(p.Spec))
		}
	}
	return longest
}

// Replaced takes the pods that move off a granted node to be ready on other nodes.
func (view *View) Replaced(v *Verdict) {
	for _, p := range v.Pods {
		if delete(view.moving, p.Spec.UID); p.Fate != api.Moves {
			continue
		}
		for _, m := range view.siblingsOf(p.Spec) {
			if m.uid == p.Spec.UID {
				m.node = elsewhere
			}
		}
		for _, s := range view.namespace(p.Spec.Namespace).listings[p.Spec.UID] {
			s.nodes[elsewhere] = true
		}
	}
	v.departure.Complete()
}

// Returned takes a node that left to be back, with the pods that stayed.
func (view *View) Returned(name string) {
	view.returning -= one(view.leavers[name].returns)
	delete(view.leavers, name)
	view.takers, view.away = view.takers+one(view.takesPods(name)), view.away-one(view.isUp(name))
	view.scheduler.Open(name)
	for group, occupants := range view.occupied {
		if view.occupied[group] = slices.DeleteFunc(occupants, func(o occupant) bool { return o.node == name }); len(view.occupied[group]) == 0 {
			delete(view.occupied, group)
		}
	}
}
