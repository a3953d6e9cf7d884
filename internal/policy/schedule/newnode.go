package schedule

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FitsNewNode reports whether a replacement could run on an empty node like the leaving one,
// as an autoscaler would add it.
func (d *Departure) FitsNewNode(r Request) bool {
	const name = "(new)"
	twin := &node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}}
	maps.Copy(twin.Labels, d.leaving.Labels)
	twin.Labels[corev1.LabelHostname] = name
	return whyUnplaceable(r.Pod) == "" && d.rulesFor(r).against(twin) == "" && twin.meets(wishesOf(r).required())
}
