// Package graph decides when each pod of a node stops, as package ordering does for
// the containers of a pod.
//
// A [Graph] says what each pod waits for: the pods of earlier waves, the pods that
// annotations put before it and, for a storage server, the pods with volumes.
// [Graph.Simulate] walks it in virtual time for a plan, and [Run] walks it for real.
//
// It touches nothing.
package graph

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
)

// Pod is a pod that winddown is to stop.
type Pod struct {
	Spec *corev1.Pod
	// Containers has those of Spec, in the order of [podspec.Containers].
	Containers ordering.Pod
	// Serves means that it may be taking traffic.
	Serves bool
	// Mounted means that it has a network mount, which Spec may not show.
	Mounted bool
	// HandsOver means that it has a handover to run.
	HandsOver bool
	Move      Move
}

// FromSpecs prepares manifests, which cannot show that a pod takes no traffic.
func FromSpecs(specs []*corev1.Pod) []Pod {
	pods := make([]Pod, len(specs))
	for i, spec := range specs {
		pods[i] = Pod{Spec: spec, Containers: podspec.StrictGraph(spec), Serves: true, Move: Move{Delay: TrafficDelay(spec.Annotations)}}
	}
	return pods
}

// Node is a pod in its place.
type Node struct {
	Pod
	Wave int
	// After has the pods that it waits for while its wave has time to spare.
	After []*Node
	// AfterVolumes means that it waits for every pod that UsesVolumes, however long
	// they take: stopping a volume's server first would lose writes.
	AfterVolumes, UsesVolumes bool
	// Clients has those of After that it waits for in the same way: other servers, which
	// keep their data on it.
	Clients []*Node
	// Cycle has the pods whose annotations contradict each other, if it is one of them.
	// Those edges are left out.
	Cycle []*Node
	// Settle is the pause between its withdrawal and its stop.
	Settle time.Duration

	providesVolumes bool
}

// UID is the pod's.
func (n *Node) UID() string { return string(n.Spec.UID) }

// alone is false for the pods that are withdrawn together as their wave begins.
func (n *Node) alone() bool {
	return n.HandsOver || n.Move.waits() || n.providesVolumes || len(n.After) > 0
}

// Names returns "namespace/name" of each.
func Names(nodes []*Node) (names []string) {
	for _, n := range nodes {
		names = append(names, podspec.Key(n.Spec))
	}
	return names
}

// Graph is a node's shutdown.
type Graph struct {
	// Nodes is in the order of the pods that were given.
	Nodes       []*Node
	volumeUsers []*Node
	// waves has each wave's pods, each after those that it waits for.
	waves  [][]*Node
	policy Policy
}

// New lays pods out. A pod joins a later wave than its own if it waits for a pod there.
func New(pods []Pod, policy Policy) *Graph {
	g := &Graph{policy: policy, waves: make([][]*Node, len(policy.Waves))}
	for _, pod := range pods {
		pod.Move.Drain = ordering.SettleWithin(policy.StopBudget(), pod.Move.Drain)
		g.Nodes = append(g.Nodes, &Node{Pod: pod, Wave: policy.waveOf(pod.Spec)})
	}
	g.addStorageEdges()
	g.addDeclaredEdges()
	for _, group := range g.groups(func(n *Node) []*Node { return n.After }) {
		n := group[0] // there are no cycles left
		for _, before := range g.before(n) {
			n.Wave = max(n.Wave, before.Wave)
		}
		g.waves[n.Wave] = append(g.waves[n.Wave], n)
	}
	// Pods that take no traffic settle with the others, which may still be calling them.
	for i, wave := range g.waves {
		serves := slices.ContainsFunc(wave, func(n *Node) bool { return n.Serves && !n.alone() })
		for _, n := range wave {
			if n.Move.AsInDrain {
				continue
			}
			if n.Move.Delay != nil {
				n.Settle = *n.Move.Delay
			} else if n.Serves || (serves && !n.alone()) {
				n.Settle = policy.settleOf(i)
			}
			if policy.Hard {
				n.putGraceFirst(policy.StopBudget())
			}
		}
	}
	return g
}

// leastSettle is what a deadline leaves of a longer settle. kube-proxy needs about that.
const leastSettle = 2 * time.Second

// putGraceFirst shortens the waits for slow clients to what the grace period leaves of budget.
func (n *Node) putGraceFirst(budget time.Duration) {
	spare := max(0, budget-n.Containers.Grace-stopMargin)
	n.Move.Drain = min(n.Move.Drain, spare)
	n.Settle = min(n.Settle, max(leastSettle, spare-n.Move.Drain))
}

// before returns all that n waits for, besides earlier waves.
func (g *Graph) before(n *Node) []*Node {
	if n.AfterVolumes {
		return slices.Concat(n.After, g.volumeUsers)
	}
	return n.After
}

// deadline returns when a wave that begins now has to make way for the next.
func (g *Graph) deadline(wave int, now, budget time.Duration) time.Duration {
	var layout []ordering.Wave
	for i := wave; i < len(g.waves); i++ {
		w := ordering.Wave{Reserve: g.policy.Waves[i].Reserve}
		for _, n := range g.waves[i] {
			w.Pods, w.Settle = append(w.Pods, n.Containers), max(w.Settle, n.Move.Drain+n.Settle)
		}
		layout = append(layout, w)
	}
	return now + ordering.Allot(budget-now, layout)
}

// deadlineForWaits is the one by which the pods of a wave reckon their waits.
func (g *Graph) deadlineForWaits(wave int, now, deadline time.Duration) time.Duration {
	if g.policy.LikelyEnd == 0 {
		return deadline
	}
	return min(deadline, g.deadline(wave, now, max(now, Policy{Budget: g.policy.LikelyEnd}.StopBudget())))
}

// waitsUntil returns when n stops waiting for other pods or for its handover, so as to
// have time left for stopping.
func (n *Node) waitsUntil(now, deadline time.Duration) time.Duration {
	return now + ordering.HandoverWithin(deadline-now, n.Settle, n.Containers)
}

// stopMargin is what a pod may need beyond its settle and its grace period: a last call
// to the API server, its withdrawal, and the least time between its signal and SIGKILL.
const stopMargin = 12 * time.Second

// Slack is how long n can wait for its disruption budget and its replacement, and lose none of its grace
// period. If that cannot fit anyway, it sets aside what n is expected to need, and at least
// half of the time, since the expectation may be a guess.
func (n *Node) Slack(now, deadline time.Duration) time.Duration {
	left := deadline - now - n.Move.Drain - n.Settle
	if left >= n.Containers.Grace {
		return max(0, left-n.Containers.Grace-stopMargin)
	}
	return max(0, left-max(left/2, ordering.Length(ordering.Simulate(n.Containers))+leastSettle))
}

// Spare is how long a shutdown that begins now can wait before its first wave, and cost
// none of that wave's pods any of their time.
func (g *Graph) Spare(now time.Duration) time.Duration {
	i := max(0, slices.IndexFunc(g.waves, func(wave []*Node) bool { return len(wave) > 0 }))
	deadline := g.deadlineForWaits(i, now, g.deadline(i, now, g.policy.StopBudget()))
	spare := max(0, deadline-now-stopMargin)
	for _, n := range g.waves[i] {
		spare = min(spare, n.Slack(now, deadline))
	}
	return spare
}

// deadlineAfterVolumes gives the rest of the budget to a pod whose wave ended while it
// waited for volumes.
func deadlineAfterVolumes(now, deadline, budget time.Duration) time.Duration {
	if now >= deadline {
		return budget
	}
	return deadline
}
