// Package schedule tells whether the scheduler could place the replacements of a node's
// pods on the other nodes. It applies the hard rules of the default scheduler: node
// selectors and affinity, taints, the topology of volumes and the limit on attached ones,
// requests, host ports, pod affinity and topology spread. It does not count on preemption.
//
// It touches nothing.
package schedule

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/labelindex"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// Source is the cluster. Of the pods' specs it needs the requests, the host ports and the anti-affinity.
type Source interface {
	PodsOn(node string) []*corev1.Pod
	PodsIn(namespace string) []*corev1.Pod
	// Repellers returns the pods for which [RepelsWidely] holds.
	Repellers() []*corev1.Pod
	Namespaces() []*corev1.Namespace
	CSINode(name string) *storagev1.CSINode
}

// Cluster reads from its source when a placement first depends on it.
type Cluster struct {
	source         Source
	nodes          []*node
	byName         map[string]*node
	pools          map[string]*pool
	residents      labelindex.Objects[*resident]
	namespacesRead map[string]bool
	repellers      labelindex.Selectors[*repeller]
	repellersRead  bool
	// namespaces has the names that each selector picks.
	namespaces map[string][]string
	// left has the node from which each pod has gone. See [Departure.Complete].
	left map[types.UID]*node
}

// New takes all of a cluster's Nodes.
func New(nodes []*corev1.Node, source Source) *Cluster {
	c := &Cluster{
		source: source, byName: make(map[string]*node, len(nodes)), pools: map[string]*pool{}, residents: labelindex.Objects[*resident]{}, namespacesRead: map[string]bool{},
		repellers: labelindex.Selectors[*repeller]{}, namespaces: map[string][]string{}, left: map[types.UID]*node{},
	}
	all := make([]node, len(nodes)) // in one piece, since a placement in a full cluster looks at each
	for i, object := range nodes {
		n := &all[i]
		n.Node = object
		c.nodes, c.byName[object.Name] = append(c.nodes, n), n
	}
	return c
}

// Close has a node take no more pods.
func (c *Cluster) Close(name string) {
	if n := c.byName[name]; n != nil {
		n.closed = true
	}
}

// Open undoes Close.
func (c *Cluster) Open(name string) { c.byName[name].closed = false }

// Departure is one node leaving. Each replacement that it places takes room from the next.
type Departure struct {
	*Cluster
	leaving *node
	placed  []*resident
	// requests goes with placed.
	requests []Request
	// rooms has those that have changed.
	rooms map[*node]*room
}

// Without begins the departure of a node.
func (c *Cluster) Without(name string) *Departure {
	return &Departure{Cluster: c, leaving: c.byName[name], rooms: map[*node]*room{}}
}

// Request asks for a pod's replacement.
type Request struct {
	Pod *corev1.Pod
	// Volumes has the node affinity of each of its volumes that has one.
	Volumes []*corev1.NodeSelector
	// Drivers has the CSI driver of each of its volumes that has one.
	Drivers []string
	// Beside means that the node's own pods still exist, and count for anti-affinity.
	Beside bool
	// Surged means that they are not even terminating, and so count for topology spread too.
	Surged bool
}

// Reserve keeps the room that the replacements have taken from later departures.
func (d *Departure) Reserve() {
	for i, p := range d.placed {
		p.node.room, p.node.promised = *d.rooms[p.node], append(p.node.promised, d.requests[i])
		d.residents.Add(p.namespace, p.labels, p)
		d.addRepellers(d.requests[i].Pod, p.node)
	}
}

// Complete takes the reserved replacements to run, and the pods that they replace to have gone.
func (d *Departure) Complete() {
	room := d.roomOf(d.leaving)
	for i, p := range d.placed {
		pod := d.requests[i].Pod
		p.node.promised = slices.DeleteFunc(p.node.promised, func(r Request) bool { return r.Pod == pod })
		if pod.Spec.NodeName == d.leaving.Name {
			room.remove(pod)
			d.left[pod.UID] = d.leaving
		}
	}
}

// Rehouse places anew the replacements for which the leaving node had room reserved. It
// returns the pod of one that fits nowhere else, or nil.
func (d *Departure) Rehouse() *corev1.Pod {
	for _, r := range d.leaving.promised {
		if d.Place(r) != "" {
			return r.Pod
		}
	}
	return nil
}

// mostExplained is how many nodes that are too full are looked at, only to say what is in the way.
const mostExplained = 16

// Place returns why no other node can take the replacement, or is empty.
func (d *Departure) Place(r Request) (why string) {
	if why = whyUnplaceable(r.Pod); why != "" {
		return why
	}
	rules, needs, obstacles := d.rulesFor(r), needsOf(r.Pod), map[string]bool{}
	last, full := "", 0
	for _, n := range d.pool(wishesOf(r)).nodes {
		if n == d.leaving || n.closed {
			continue
		} else if n.read && n.room.isTooSmall(&needs) {
			if full++; full > mostExplained {
				continue
			}
		}
		obstacle := rules.against(n)
		if obstacle == "" {
			if obstacle = d.admit(n, r, needs); obstacle == "" {
				return ""
			}
		}
		if obstacle != last {
			obstacles[obstacle], last = true, obstacle
		}
	}
	switch {
	case len(obstacles) > 0:
		return "no other node can take its replacement, because of " + strings.Join(slices.Sorted(maps.Keys(obstacles)), " and ")
	case slices.ContainsFunc(d.nodes, func(n *node) bool { return n != d.leaving && !n.closed && nodespec.TakesPods(n.Node) }):
		return "no other ready and schedulable node suits its node selector, tolerations and volumes"
	default:
		return graph.NoRoom
	}
}

// whyUnplaceable says why no node can be counted on to take pod's replacement, or is empty.
func whyUnplaceable(pod *corev1.Pod) string {
	switch {
	case tolerates(pod.Spec.Tolerations, cordon) && !shunsTurn(pod):
		return "it tolerates a cordon, so its replacement may be put on this node again"
	case len(pod.Spec.ResourceClaims) > 0:
		return "winddown cannot tell whether another node has the devices that it claims"
	default:
		return ""
	}
}

// shunsTurn reports whether pod prefers nodes that do not hold a turn, as winddown's controller does.
func shunsTurn(pod *corev1.Pod) bool {
	a := pod.Spec.Affinity
	return a != nil && a.NodeAffinity != nil && slices.ContainsFunc(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, func(t corev1.PreferredSchedulingTerm) bool {
		return slices.ContainsFunc(t.Preference.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Key == api.TurnKey && e.Operator == corev1.NodeSelectorOpDoesNotExist
		})
	})
}

// admit puts a replacement on n, or returns the obstacle.
func (d *Departure) admit(n *node, r Request, needs needs) (obstacle string) {
	if obstacle = d.roomOf(n).against(r.Pod, needs); obstacle != "" { // in a full cluster, this spares the look-up below
		return obstacle
	}
	room := d.rooms[n]
	if room == nil {
		room = n.room.clone()
	} else if obstacle = room.against(r.Pod, needs); obstacle != "" {
		return obstacle
	}
	if !d.attachesMore(n, r) {
		return "the limit on attached volumes"
	}
	room.add(needs, d.termsOf(r.Pod, antiAffinityOf(r.Pod)))
	d.rooms[n], d.placed, d.requests = room, append(d.placed, &resident{r.Pod.UID, r.Pod.Namespace, r.Pod.Labels, n, false}), append(d.requests, r)
	return ""
}
