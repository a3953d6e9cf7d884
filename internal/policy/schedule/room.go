package schedule

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// amounts are in thousandths. The resources that every pod has are kept out of the map,
// since a full cluster compares them for each pod on each node.
type amounts struct {
	pods, cpu, memory int64
	other             map[corev1.ResourceName]int64
}

func amountsOf(list corev1.ResourceList) amounts {
	a := amounts{other: map[corev1.ResourceName]int64{}}
	for name, quantity := range list {
		switch n := quantity.MilliValue(); name {
		case corev1.ResourcePods:
			a.pods = n
		case corev1.ResourceCPU:
			a.cpu = n
		case corev1.ResourceMemory:
			a.memory = n
		default:
			a.other[name] = n
		}
	}
	return a
}

func (a *amounts) add(b amounts, times int64) {
	a.pods, a.cpu, a.memory = a.pods+times*b.pods, a.cpu+times*b.cpu, a.memory+times*b.memory
	for name, amount := range b.other {
		a.other[name] += times * amount
	}
}

// needs is what a pod takes up on its node.
type needs struct {
	amounts
	ports []hostPort
}

type hostPort struct {
	protocol corev1.Protocol
	number   int32
}

func needsOf(pod *corev1.Pod) needs {
	n := needs{amounts: amountsOf(resource.PodRequests(pod, resource.PodResourcesOptions{}))}
	n.pods = 1000
	for c := range podspec.Containers(pod) {
		for _, p := range c.Ports {
			if p.HostPort != 0 {
				n.ports = append(n.ports, hostPort{p.Protocol, p.HostPort})
			}
		}
	}
	return n
}

// room is what a node's pods leave for another.
type room struct {
	free  amounts
	ports []hostPort
	// repelled has the anti-affinity of its pods.
	repelled []term
}

func (c *Cluster) roomOf(n *node) *room {
	if n.read {
		return &n.room
	}
	n.room, n.read = room{free: amountsOf(n.Status.Allocatable)}, true
	for _, pod := range c.source.PodsOn(n.Name) {
		if !podspec.IsFinished(pod) {
			n.room.add(needsOf(pod), c.termsOf(pod, antiAffinityOf(pod)))
		}
	}
	return &n.room
}

func (r *room) clone() *room {
	clone := &room{r.free, slices.Clone(r.ports), slices.Clone(r.repelled)}
	clone.free.other = maps.Clone(r.free.other)
	return clone
}

func (r *room) add(n needs, repelled []term) {
	r.free.add(n.amounts, -1)
	r.ports, r.repelled = append(r.ports, n.ports...), append(r.repelled, repelled...)
}

func (r *room) remove(pod *corev1.Pod) {
	n := needsOf(pod)
	r.free.add(n.amounts, 1)
	r.ports = slices.DeleteFunc(r.ports, func(p hostPort) bool { return slices.Contains(n.ports, p) })
	r.repelled = slices.DeleteFunc(r.repelled, func(t term) bool { return t.pod == pod.UID })
}

// isTooSmall is the quick part of against.
func (r *room) isTooSmall(n *needs) bool {
	return n.pods > r.free.pods || n.cpu > max(0, r.free.cpu) || n.memory > max(0, r.free.memory)
}

// against names what keeps pod out, or is empty.
func (r *room) against(pod *corev1.Pod, n needs) string {
	switch {
	case n.pods > r.free.pods:
		return "the limit on pods"
	case n.cpu > max(0, r.free.cpu):
		return "its request for cpu"
	case n.memory > max(0, r.free.memory):
		return "its request for memory"
	}
	for _, name := range slices.Sorted(maps.Keys(n.other)) {
		if n.other[name] > max(0, r.free.other[name]) {
			return "its request for " + string(name)
		}
	}
	if slices.ContainsFunc(n.ports, func(p hostPort) bool { return slices.Contains(r.ports, p) }) {
		return "its host port"
	}
	if slices.ContainsFunc(r.repelled, func(t term) bool { return t.selects(pod.Namespace, pod.Labels) }) {
		return "another pod's anti-affinity"
	}
	return ""
}
