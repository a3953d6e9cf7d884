package schedule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// resident is a pod on a node, as other pods' rules see it.
type resident struct {
	namespace   string
	labels      labels.Set
	node        *node
	terminating bool
}

// term selects pods, and groups their nodes by the label key.
type term struct {
	namespaces []string
	selector   labels.Selector
	key        string
}

// termsOf takes a namespace selector to pick the pod's own namespace, and no other.
func termsOf(pod *corev1.Pod, terms []corev1.PodAffinityTerm) (parsed []term) {
	for _, t := range terms {
		selector, err := metav1.LabelSelectorAsSelector(t.LabelSelector)
		if err != nil {
			selector = labels.Nothing()
		}
		namespaces := t.Namespaces
		if len(namespaces) == 0 {
			namespaces = []string{pod.Namespace}
		}
		parsed = append(parsed, term{namespaces, selector, t.TopologyKey})
	}
	return parsed
}

func (t term) selects(namespace string, set labels.Set) bool {
	return slices.Contains(t.namespaces, namespace) && t.selector.Matches(set)
}
