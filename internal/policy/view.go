package policy

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// View judges nodes one after another against one snapshot. Each verdict takes the nodes
// into account that are leaving already.
type View struct {
	// NoSurges means that the controller starts no replacement ahead of an eviction.
	NoSurges bool

	snapshot   Snapshot
	predict    Predictor
	now        time.Time
	nodes      map[string]*corev1.Node
	scheduler  *schedule.Cluster
	namespaces map[string]*namespace
	servers    [][]string // see apiServers
	leavers    map[string]leaver
	// occupied has, by [Pod.group], the nodes that have the turn. labelled has, for a label's key, how many nodes have each value.
	occupied map[string][]occupant
	labelled map[string]map[string]int
	// moving has the leavers' pods that are replaced on other nodes.
	moving map[types.UID]bool
	// takers counts the nodes that are open to workloads, away those that are cordoned, not
	// ready or leaving, and returning those among the leavers that boot again.
	takers, away, returning int
}

// leaver is a node that takes no more pods.
type leaver struct {
	returns bool
	// down means that no other node may count on its pods, though they may look ready for a while yet.
	down bool
}

// NewView takes a node that has the marks of a shutdown to be down for good, until
// [View.Leaves] says otherwise.
func NewView(snapshot Snapshot, predict Predictor, now time.Time) *View {
	nodes := snapshot.Nodes()
	view := &View{
		snapshot: snapshot, predict: predict, now: now, scheduler: schedule.New(nodes, snapshot), nodes: make(map[string]*corev1.Node, len(nodes)),
		namespaces: map[string]*namespace{}, leavers: map[string]leaver{}, moving: map[types.UID]bool{}, occupied: map[string][]occupant{}, labelled: map[string]map[string]int{},
	}
	for _, node := range nodes {
		view.nodes[node.Name], view.takers, view.away = node, view.takers+one(nodespec.TakesPods(node)), view.away+one(!nodespec.IsUp(node))
		if nodespec.IsShuttingDown(node) {
			view.Leaves(node.Name, false)
			view.Down(node.Name)
		}
	}
	return view
}

func one(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// Leaves has a node take no more pods. Its own still count, until [View.Down].
func (view *View) Leaves(name string, returns bool) {
	before := view.leavers[name]
	view.takers, view.away, view.returning = view.takers-one(view.takesPods(name)), view.away+one(view.isUp(name)), view.returning+one(returns)-one(before.returns)
	view.leavers[name] = leaver{returns, before.down}
	view.scheduler.Close(name)
}

// Down has no later verdict count on the pods of a node that leaves.
func (view *View) Down(name string) { view.leavers[name] = leaver{view.leavers[name].returns, true} }

// Grant takes the node of a verdict down, and sets room aside for its pods' replacements.
func (view *View) Grant(v *Verdict) {
	view.Leaves(v.Check.Name, v.returns)
	view.Down(v.Check.Name)
	v.departure.Reserve()
	for _, p := range v.Pods {
		view.moving[p.Spec.UID] = p.Fate == api.Moves
	}
}

// HasSurvivor reports whether any other node can run workloads, now or after its boot.
func (view *View) HasSurvivor(name string) bool {
	return view.takers > one(view.takesPods(name)) || view.anotherReturns(name)
}

// nodesWith returns how many nodes have a label.
func (view *View) nodesWith(key, value string) int {
	if view.labelled[key] == nil {
		view.labelled[key] = map[string]int{}
		for _, node := range view.nodes {
			if value, ok := node.Labels[key]; ok {
				view.labelled[key][value]++
			}
		}
	}
	return view.labelled[key][value]
}

func (view *View) isUp(name string) bool {
	_, leaves := view.leavers[name]
	return !leaves && view.nodes[name] != nil && nodespec.IsUp(view.nodes[name])
}

func (view *View) takesPods(name string) bool {
	return view.isUp(name) && nodespec.TakesPods(view.nodes[name])
}

func (view *View) anotherIsAway(name string) bool { return view.away > one(!view.isUp(name)) }
func (view *View) anotherReturns(name string) bool {
	return view.returning > one(view.leavers[name].returns)
}
