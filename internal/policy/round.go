package policy

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// Round judges nodes one after another against one snapshot. Each verdict takes the nodes
// into account that are leaving already.
type Round struct {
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

// NewRound takes a node that has the marks of a shutdown to be down for good, until
// [Round.Leaves] says otherwise.
func NewRound(snapshot Snapshot, predict Predictor, now time.Time) *Round {
	nodes := snapshot.Nodes()
	r := &Round{
		snapshot: snapshot, predict: predict, now: now, scheduler: schedule.New(nodes, snapshot), nodes: make(map[string]*corev1.Node, len(nodes)),
		namespaces: map[string]*namespace{}, leavers: map[string]leaver{}, moving: map[types.UID]bool{}, occupied: map[string][]occupant{}, labelled: map[string]map[string]int{},
	}
	for _, node := range nodes {
		r.nodes[node.Name], r.takers, r.away = node, r.takers+one(nodespec.TakesPods(node)), r.away+one(!nodespec.IsUp(node))
		if nodespec.IsShuttingDown(node) {
			r.Leaves(node.Name, false)
			r.Down(node.Name)
		}
	}
	return r
}

func one(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// Leaves has a node take no more pods. Its own still count, until [Round.Down].
func (r *Round) Leaves(name string, returns bool) {
	before := r.leavers[name]
	r.takers, r.away, r.returning = r.takers-one(r.takesPods(name)), r.away+one(r.isUp(name)), r.returning+one(returns)-one(before.returns)
	r.leavers[name] = leaver{returns, before.down}
	r.scheduler.Close(name)
}

// Down has no later verdict count on the pods of a node that leaves.
func (r *Round) Down(name string) { r.leavers[name] = leaver{r.leavers[name].returns, true} }

// Grant takes the node of a verdict down, and sets room aside for its pods' replacements.
func (r *Round) Grant(v *Verdict) {
	r.Leaves(v.Check.Name, v.returns)
	r.Down(v.Check.Name)
	v.departure.Reserve()
	for _, p := range v.Pods {
		r.moving[p.Spec.UID] = p.Fate == api.Moves
	}
}

// HasSurvivor reports whether any other node can run workloads, now or after its boot.
func (r *Round) HasSurvivor(name string) bool {
	return r.takers > one(r.takesPods(name)) || r.anotherReturns(name)
}

// nodesWith returns how many nodes have a label.
func (r *Round) nodesWith(key, value string) int {
	if r.labelled[key] == nil {
		r.labelled[key] = map[string]int{}
		for _, node := range r.nodes {
			if value, ok := node.Labels[key]; ok {
				r.labelled[key][value]++
			}
		}
	}
	return r.labelled[key][value]
}

func (r *Round) isUp(name string) bool {
	_, leaves := r.leavers[name]
	return !leaves && r.nodes[name] != nil && nodespec.IsUp(r.nodes[name])
}

func (r *Round) takesPods(name string) bool { return r.isUp(name) && nodespec.TakesPods(r.nodes[name]) }

func (r *Round) anotherIsAway(name string) bool  { return r.away > one(!r.isUp(name)) }
func (r *Round) anotherReturns(name string) bool { return r.returning > one(r.leavers[name].returns) }
