package roll

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

// Marks is what rolls want on Nodes. What none of them wants is taken off.
type Marks struct {
	// toCome has the nodes that a moving roll has yet to finish, and failed the roll that each node has halted.
	toCome map[string]bool
	failed map[string]string
	rolls  []*resource.Roll
}

// MarksOf takes all rolls.
func MarksOf(rolls []*resource.Roll) Marks {
	m := Marks{map[string]bool{}, map[string]string{}, rolls}
	for _, roll := range rolls {
		if roll.Status.Phase.IsOver() {
			continue
		}
		moves := roll.Status.Phase == resource.RollRunning && roll.Status.Count(resource.NodeRebooting) > 0
		for _, n := range roll.Status.Nodes {
			if moves && (n.State == resource.NodePending || n.State == resource.NodeRebooting) {
				m.toCome[n.Name] = true
			} else if n.State == resource.NodeFailed && roll.Status.Phase == resource.RollHalted {
				m.failed[n.Name] = roll.Name
			}
		}
	}
	return m
}

func isRollTaint(t corev1.Taint) bool { return t.Key == api.RollTaint }

// TaintIsDue reports whether Apply would change node's taints.
func (m Marks) TaintIsDue(node *corev1.Node) bool {
	return m.toCome[node.Name] != slices.ContainsFunc(node.Spec.Taints, isRollTaint)
}

// CordonIsDue reports whether Apply would change node's cordon, or the annotation that goes with it.
func (m Marks) CordonIsDue(node *corev1.Node) bool {
	return (m.failed[node.Name] != "" || node.Annotations[api.HaltedAnnotation] != "") && m.cordon(node.DeepCopy())
}

// Apply reports whether it has changed node.
func (m Marks) Apply(node *corev1.Node) (changed bool) {
	if changed = m.TaintIsDue(node); changed && m.toCome[node.Name] {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: api.RollTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	} else if changed {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isRollTaint)
	}
	return m.cordon(node) || changed
}

// cordon does so only once, which leaves a person free to lift it. It takes a shutdown's
// cordon over, or the agent would lift that if the node came back late.
func (m Marks) cordon(node *corev1.Node) (changed bool) {
	by, wantedBy := node.Annotations[api.HaltedAnnotation], m.failed[node.Name]
	switch {
	case wantedBy != "" && lacksCordon(node, wantedBy):
		delete(node.Annotations, api.CordonAnnotation)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.HaltedAnnotation, wantedBy)
		node.Spec.Unschedulable = true
	case wantedBy == "" && by != "" && (!node.Spec.Unschedulable || m.isDone(by, node.Name)):
		node.Spec.Unschedulable = node.Spec.Unschedulable && !nodespec.CordonIsMarked(node, api.HaltedAnnotation)
		delete(node.Annotations, api.HaltedAnnotation)
	default:
		return false
	}
	return true
}

// lacksCordon is false for a node that someone else has cordoned.
func lacksCordon(node *corev1.Node, roll string) bool {
	by := node.Annotations[api.HaltedAnnotation]
	return by != roll && (!node.Spec.Unschedulable || nodespec.CordonIsOurs(node) || by != "")
}

func (m Marks) isDone(roll, node string) bool {
	return slices.ContainsFunc(m.rolls, func(r *resource.Roll) bool {
		return r.Name == roll && slices.ContainsFunc(r.Status.Nodes, func(n resource.RolledNode) bool { return n.Name == node && n.State == resource.NodeDone })
	})
}
