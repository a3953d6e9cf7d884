package schedule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// This file is about other pods' anti-affinity, where that reaches beyond their own nodes.

// RepelsWidely reports whether pod keeps others out of a domain that is larger than its node.
func RepelsWidely(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && !podspec.IsFinished(pod) &&
		slices.ContainsFunc(antiAffinityOf(pod), func(t corev1.PodAffinityTerm) bool { return t.TopologyKey != corev1.LabelHostname })
}

// repeller is one term of a pod's anti-affinity.
type repeller struct {
	term
	node *node
}

func (c *Cluster) repellersOf(pod *corev1.Pod, n *node) (found []*repeller) {
	for _, t := range antiAffinityOf(pod) {
		if t.TopologyKey != corev1.LabelHostname {
			found = append(found, &repeller{c.termOf(pod, t), n})
		}
	}
	return found
}

// addRepellers files them all under one namespace, since a term may have any number.
func (c *Cluster) addRepellers(pod *corev1.Pod, n *node) {
	for _, r := range c.repellersOf(pod, n) {
		c.repellers.Add("", r.selector, r)
	}
}

// repulsion has a rule for each topology key by which other pods keep a replacement away.
func (d *Departure) repulsion(r Request) (all rules) {
	if !d.repellersRead {
		for _, pod := range d.source.Repellers() {
			if n := d.byName[pod.Spec.NodeName]; n != nil {
				d.addRepellers(pod, n)
			}
		}
		d.repellersRead = true
	}
	found := slices.Collect(d.repellers.Selecting("", r.Pod.Labels))
	for i, p := range d.placed {
		found = append(found, d.repellersOf(d.requests[i].Pod, p.node)...)
	}
	closed := map[string]map[string]int{}
	for _, other := range found {
		domain, hasKey := other.node.Labels[other.key]
		if !hasKey || (other.node == d.leaving && !r.Beside) || d.left[other.pod] == other.node || !other.selects(r.Pod.Namespace, r.Pod.Labels) {
			continue
		} else if closed[other.key] == nil {
			closed[other.key] = map[string]int{}
			all = append(all, rule{"another pod's anti-affinity", other.key, closed[other.key], isEmpty})
		}
		closed[other.key][domain]++
	}
	return all
}

func isEmpty(count int, hasKey bool) bool { return count == 0 || !hasKey }
