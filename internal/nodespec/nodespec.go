// Package nodespec reads what a Node's object says, winddown's own marks included.
//
// It touches nothing.
package nodespec

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
)

// ReadyCondition is zero for a Node that has none.
func ReadyCondition(node *corev1.Node) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// IsReady reports whether node has that condition.
func IsReady(node *corev1.Node) bool { return ReadyCondition(node).Status == corev1.ConditionTrue }

// IsUp reports whether node is ready and not cordoned.
func IsUp(node *corev1.Node) bool { return !node.Spec.Unschedulable && IsReady(node) }

// TakesPods reports whether node is up, and not kept for the control plane.
func TakesPods(node *corev1.Node) bool { return IsUp(node) && !IsReserved(node) }

// IsControlPlane reports whether node has a role of the control plane.
func IsControlPlane(node *corev1.Node) bool {
	return IsReserved(node) || slices.ContainsFunc([]string{"control-plane", "master", "etcd"}, func(role string) bool {
		return metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/"+role)
	})
}

// IsReserved reports whether node is kept for the control plane.
func IsReserved(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == "node-role.kubernetes.io/control-plane" && t.Effect != corev1.TaintEffectPreferNoSchedule
	})
}

// ShutdownMarks are the annotations that a shutdown leaves on its Node until it is undone.
var ShutdownMarks = []string{api.ShutdownAnnotation, api.CordonAnnotation, api.ExcludedAnnotation, api.ReceiptAnnotation}

// IsShuttingDown reports whether node has any mark of a shutdown that has not been undone.
func IsShuttingDown(node *corev1.Node) bool {
	return ExclusionIsOurs(node) || slices.ContainsFunc(ShutdownMarks, func(mark string) bool { return node.Annotations[mark] != "" })
}

// ExclusionIsOurs reports whether winddown took node out of external load balancers. It
// also knows the label's value on a Node that went down under an earlier release.
func ExclusionIsOurs(node *corev1.Node) bool {
	return node.Annotations[api.ExcludedAnnotation] != "" || node.Labels[corev1.LabelNodeExcludeBalancers] == api.Manager
}

// CordonIsOurs reports whether a shutdown has cordoned node.
func CordonIsOurs(node *corev1.Node) bool { return CordonIsMarked(node, api.CordonAnnotation) }

// CordonIsMarked also asks who set the field: after an uncordon and a new cordon by someone
// else, winddown's annotation is still there.
func CordonIsMarked(node *corev1.Node, annotation string) bool {
	return node.Annotations[annotation] != "" && !slices.ContainsFunc(node.ManagedFields, func(f metav1.ManagedFieldsEntry) bool {
		return f.Manager != api.Manager && f.FieldsV1 != nil && bytes.Contains(f.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
}

// Receipt is the value of [api.ReceiptAnnotation]: evidence that the containers of some
// pods have stopped.
type Receipt struct {
	BootID string    `json:"bootID"`
	Time   time.Time `json:"time"`
	Pods   []string  `json:"pods"`
}

// Slim drops what bears neither on a node's shutdown nor on which pods it can take.
func Slim(node *corev1.Node) {
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, "winddown.dev/") || key == api.ReportAnnotation
	})
	node.ManagedFields = nil
	node.Status = corev1.NodeStatus{
		Allocatable: node.Status.Allocatable, Addresses: node.Status.Addresses, Conditions: []corev1.NodeCondition{ReadyCondition(node)},
		NodeInfo: corev1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID}, VolumesAttached: node.Status.VolumesAttached,
	}
}
