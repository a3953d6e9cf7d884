package turns

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// These keep Karpenter, the cluster autoscaler and medik8s from taking away a node that is empty or not Ready.
var (
	shieldAnnotations = []string{podspec.DoNotDisrupt, "cluster-autoscaler.kubernetes.io/scale-down-disabled"}
	shieldLabels      = []string{"remediation.medik8s.io/exclude-from-remediation"}
)

func isShielded(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, api.ShieldAnnotation)
}

// shield sets or removes those marks, and reports whether that has changed node. It leaves
// alone the ones that someone else had set.
func shield(node *corev1.Node, wanted bool) (changed bool) {
	if wanted == isShielded(node) {
		return false
	} else if !wanted {
		for key := range strings.SplitSeq(node.Annotations[api.ShieldAnnotation], ",") {
			if slices.Contains(shieldAnnotations, key) { // a node can write what it likes there
				delete(node.Annotations, key)
			} else if slices.Contains(shieldLabels, key) {
				delete(node.Labels, key)
			}
		}
		delete(node.Annotations, api.ShieldAnnotation)
		return true
	}
	var ours []string
	for _, key := range shieldAnnotations {
		if !metav1.HasAnnotation(node.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, "true")
			ours = append(ours, key)
		}
	}
	for _, key := range shieldLabels {
		if !metav1.HasLabel(node.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, "true")
			ours = append(ours, key)
		}
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.ShieldAnnotation, strings.Join(ours, ","))
	return true
}
