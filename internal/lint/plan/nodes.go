package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/ordering"
)

// byNode returns the indexes of each node's pods, in at least one group. If a manifest
// leaves a pod's node open, all pods are taken to share one. A pod that is waiting for
// the scheduler runs nowhere, and so does not count as that.
func byNode[P any](pods []P, spec func(P) *corev1.Pod) [][]int {
	nodes, all, groupOf := [][]int{}, []int{}, map[string]int{}
	bound := len(pods) > 0
	for i, pod := range pods {
		name := spec(pod).Spec.NodeName
		bound = bound && (name != "" || spec(pod).Status.Phase == corev1.PodPending)
		if _, ok := groupOf[name]; !ok {
			groupOf[name] = len(nodes)
			nodes = append(nodes, nil)
		}
		nodes[groupOf[name]], all = append(nodes[groupOf[name]], i), append(all, i)
	}
	if !bound {
		return [][]int{all}
	}
	return nodes
}

func pick[P any](pods []P, indexes []int) []P {
	picked := make([]P, len(indexes))
	for j, i := range indexes {
		picked[j] = pods[i]
	}
	return picked
}

// eachNode plans each node alone, as if all began at the same moment. A wave then runs
// from its first start to its last end, on the nodes that have pods in it.
func eachNode[P any](pods []P, spec func(P) *corev1.Pod, alone func([]P) Scenario) Scenario {
	nodes := byNode(pods, spec)
	parts, members := make([]Scenario, len(nodes)), make([]member, len(pods))
	for n, indexes := range nodes {
		parts[n] = alone(pick(pods, indexes))
		for j, i := range indexes {
			members[i] = parts[n].pods[j]
		}
	}
	s := parts[0]
	s.pods = members
	s.simulate = func(containers func(int) ordering.Pod) graph.Course {
		all := graph.Course{Waves: make([]graph.Span, len(s.waves)), Pods: make([]graph.Stop, len(pods))}
		begun := make([]bool, len(s.waves))
		for n, indexes := range nodes {
			course := parts[n].simulate(func(j int) ordering.Pod { return containers(indexes[j]) })
			for j, i := range indexes {
				wave := members[i].wave
				span := course.Waves[wave]
				if begun[wave] {
					span = graph.Span{Start: min(span.Start, all.Waves[wave].Start), End: max(span.End, all.Waves[wave].End)}
				}
				all.Pods[i], all.Waves[wave], begun[wave] = course.Pods[j], span, true
			}
		}
		return all
	}
	return s
}
