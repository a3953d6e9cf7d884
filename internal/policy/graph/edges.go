package graph

import (
	"slices"
	"sync"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/labelindex"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// addStorageEdges puts whatever volumes depend on after the pods that use volumes, and
// each tier of storage servers after the lower ones.
func (g *Graph) addStorageEdges() {
	var providers []*Node
	byTier := map[podspec.StorageTier][]*Node{}
	tiers := map[*Node]podspec.StorageTier{}
	for _, n := range g.Nodes {
		hasVolume := n.Mounted || podspec.HasPersistentVolume(n.Spec)
		if provides, tier := volumeRole(n.Spec); provides {
			if providers, tiers[n] = append(providers, n), tier; tier != podspec.NoStorage || hasVolume {
				byTier[tier] = append(byTier[tier], n)
			}
		} else if hasVolume {
			n.UsesVolumes, g.volumeUsers = true, append(g.volumeUsers, n)
		}
	}
	for _, n := range providers {
		n.providesVolumes, n.AfterVolumes = true, len(g.volumeUsers) > 0
		for tier := podspec.NoStorage; tier < tiers[n]; tier++ {
			n.Clients = append(n.Clients, byTier[tier]...)
		}
		n.After = slices.Clone(n.Clients)
	}
}

// addDeclaredEdges adds those of stop-after and stop-before. Within a cycle it adds
// none, so the pods of a cycle stop in the order that they would without annotations.
func (g *Graph) addDeclaredEdges() {
	declared := map[*Node][]*Node{}
	index := sync.OnceValue(g.indexLabels)
	for _, n := range g.Nodes {
		declared[n] = append(declared[n], n.selectedBy(api.StopAfterAnnotation, index)...)
		for _, later := range n.selectedBy(api.StopBeforeAnnotation, index) {
			declared[later] = append(declared[later], n)
		}
	}
	for _, group := range g.groups(func(n *Node) []*Node { return slices.Concat(n.After, declared[n]) }) {
		cycle := map[*Node]bool{}
		for _, n := range group {
			cycle[n] = true
		}
		for _, n := range group {
			added := map[*Node]bool{}
			for _, before := range declared[n] {
				if cycle[before] {
					n.Cycle = group
				} else if !added[before] && n.Spec.DeletionTimestamp == nil { // or else its stop has begun
					n.After, added[before] = append(n.After, before), true
				}
			}
		}
	}
}

// selectedBy returns the other pods of n's namespace that an annotation of n's selects.
func (n *Node) selectedBy(annotation string, index func() labelindex.Objects[*Node]) []*Node {
	text, ok := n.Spec.Annotations[annotation]
	if !ok {
		return nil
	}
	selector, err := parseSelector(text)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(index().Select(n.Spec.Namespace, selector), func(other *Node) bool { return other == n })
}

func (g *Graph) indexLabels() labelindex.Objects[*Node] {
	index := labelindex.Objects[*Node]{}
	for _, n := range g.Nodes {
		index.Add(n.Spec.Namespace, n.Spec.Labels, n)
	}
	return index
}

// groups returns the graph's strongly connected components, by Tarjan's algorithm. Each
// comes after those that it waits for, and one of several pods is a cycle.
func (g *Graph) groups(after func(*Node) []*Node) (groups [][]*Node) {
	const done = -1
	depth := map[*Node]int{}
	var stack []*Node
	var visit func(*Node) int
	visit = func(n *Node) (lowest int) {
		if d, seen := depth[n]; seen {
			return d
		}
		depth[n], lowest, stack = len(stack), len(stack), append(stack, n)
		for _, before := range g.before(&Node{After: after(n), AfterVolumes: n.AfterVolumes}) {
			if d := visit(before); d != done {
				lowest = min(lowest, d)
			}
		}
		if lowest < depth[n] {
			return lowest
		}
		groups, stack = append(groups, slices.Clone(stack[lowest:])), stack[:lowest]
		for _, member := range groups[len(groups)-1] {
			depth[member] = done
		}
		return done
	}
	for _, n := range g.Nodes {
		visit(n)
	}
	return groups
}
