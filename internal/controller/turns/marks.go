package turns

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

func isTurnTaint(t corev1.Taint) bool { return t.Key == api.TurnKey }

func hasMarks(node *corev1.Node) bool {
	return node.Labels[api.TurnKey] != "" || isShielded(node) || slices.ContainsFunc(node.Spec.Taints, isTurnTaint)
}

// Mark gives node the marks, the taint and the cordon that go with its stage, and reports
// whether that has changed it. The agent lifts the cordon, unless it has died before it went ahead.
func Mark(node *corev1.Node, record *resource.NodeShutdown) (changed bool) {
	stage := record.Status.Stage
	changed = shield(node, stage.HoldsTurn() && record.Spec.Returns)
	switch hasCordon := node.Annotations[api.CordonAnnotation] != ""; {
	case stage == api.StageDraining && !node.Spec.Unschedulable:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.CordonAnnotation, time.Now().UTC().Format(time.RFC3339))
		node.Spec.Unschedulable, changed = true, true
	case stage == api.StageCalledOff && hasCordon && node.Annotations[api.ShutdownAnnotation] == "":
		node.Spec.Unschedulable, changed = node.Spec.Unschedulable && !nodespec.CordonIsOurs(node), true
		delete(node.Annotations, api.CordonAnnotation)
	}

	tainted := slices.ContainsFunc(node.Spec.Taints, isTurnTaint)
	if wanted := stage == api.StagePreparing || record.Status.Closed || (tainted && stage == api.StageStopping && !node.Spec.Unschedulable); wanted && !tainted {
		node.Spec.Taints, changed = append(node.Spec.Taints, corev1.Taint{Key: api.TurnKey, Effect: corev1.TaintEffectNoSchedule}), true
	} else if tainted && !wanted {
		node.Spec.Taints, changed = slices.DeleteFunc(node.Spec.Taints, isTurnTaint), true
	}

	if labelled := node.Labels[api.TurnKey] != ""; stage.HoldsTurn() && !labelled {
		metav1.SetMetaDataLabel(&node.ObjectMeta, api.TurnKey, "true")
		changed = true
	} else if labelled && !stage.HoldsTurn() {
		delete(node.Labels, api.TurnKey)
		changed = true
	}
	return changed
}
