package schedule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// resident is a pod on a node, as other pods' rules see it.
type resident struct {
	uid         types.UID
	namespace   string
	labels      labels.Set
	node        *node
	terminating bool
}

// term selects pods, and groups their nodes by the label key.
type term struct {
	// namespaces is of no account if everywhere is set.
	namespaces []string
	everywhere bool
	selector   labels.Selector
	key        string
	// pod is the one that has it.
	pod types.UID
}

func (c *Cluster) termsOf(pod *corev1.Pod, terms []corev1.PodAffinityTerm) (parsed []term) {
	for _, t := range terms {
		parsed = append(parsed, c.termOf(pod, t))
	}
	return parsed
}

func (c *Cluster) termOf(pod *corev1.Pod, t corev1.PodAffinityTerm) term {
	parsed := term{namespaces: t.Namespaces, selector: selectorOf(t.LabelSelector), key: t.TopologyKey, pod: pod.UID}
	if t.NamespaceSelector != nil {
		selector := selectorOf(t.NamespaceSelector)
		if parsed.everywhere = selector.Empty(); !parsed.everywhere {
			parsed.namespaces = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Namespaces, c.namespacesWith(selector)))))
		}
	} else if len(t.Namespaces) == 0 {
		parsed.namespaces = []string{pod.Namespace}
	}
	return parsed
}

func selectorOf(s *metav1.LabelSelector) labels.Selector {
	if s != nil && len(s.MatchExpressions) == 0 { // the API server has validated the labels, which is most of the cost
		return labels.SelectorFromValidatedSet(s.MatchLabels)
	}
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (c *Cluster) namespacesWith(selector labels.Selector) []string {
	names, known := c.namespaces[selector.String()]
	if known {
		return names
	}
	for _, n := range c.source.Namespaces() {
		if selector.Matches(labels.Set(n.Labels)) {
			names = append(names, n.Name)
		}
	}
	c.namespaces[selector.String()] = names
	return names
}

func (t term) selects(namespace string, set labels.Set) bool {
	return (t.everywhere || slices.Contains(t.namespaces, namespace)) && t.selector.Matches(set)
}
