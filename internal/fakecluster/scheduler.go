package fakecluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// schedule takes the first node that fits, and has no taint that it should avoid. In a cluster
// that spreads, it goes on to prefer few pods of the workload, and then much room.
func (c *Cluster) schedule(l *Workload, pod *corev1.Pod) (best string) {
	var bestScore []int64
	for _, m := range c.Machines {
		score := c.Score(l, pod, m.Node)
		if score != nil && (best == "" || slices.Compare(score, bestScore) < 0) {
			best, bestScore = m.Node.Name, score
		}
	}
	return best
}

// Score is nil if pod does not fit, and otherwise the lower the better.
func (c *Cluster) Score(l *Workload, pod *corev1.Pod, node *corev1.Node) []int64 {
	siblings, free := int64(0), node.Status.Allocatable.Cpu().MilliValue()-pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	for _, other := range c.PodsOn(node.Name) {
		if free -= other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue(); other.Labels["app"] == l.Name {
			siblings++
		}
	}
	closed := node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoSchedule })
	switch {
	case closed || free < 0 || (l.Apart && siblings > 0) || cmp.Or(pod.Spec.NodeSelector[corev1.LabelHostname], node.Name) != node.Name:
		return nil
	case c.Spreads:
		return []int64{int64(len(node.Spec.Taints)), siblings, -free}
	default:
		return []int64{int64(len(node.Spec.Taints))}
	}
}
