package schedule

import (
	"encoding/json"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/winddown-dev/winddown/internal/nodespec"
)

type node struct {
	*corev1.Node
	// room is not known until its pods have been read.
	room room
	read bool
	// closed means that it leaves, though it may have no taint yet.
	closed bool
	// promised has the replacements that it is to take.
	promised []Request
}

// wishes is what a pod asks of a node, whatever else runs there. Many pods have the same.
type wishes struct {
	Selector    map[string]string
	Affinity    *corev1.NodeSelector
	Volumes     []*corev1.NodeSelector
	Tolerations []corev1.Toleration
	// AnyState takes nodes that are tainted, cordoned or not ready too.
	AnyState bool
}

func wishesOf(r Request) wishes {
	w := wishes{Selector: r.Pod.Spec.NodeSelector, Volumes: r.Volumes, Tolerations: r.Pod.Spec.Tolerations}
	if a := r.Pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		w.Affinity = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return w
}

// pool has the nodes that meet some wishes.
type pool struct {
	nodes []*node
	// domains has, for a label, how many of them have each value.
	domains map[string]map[string]int
}

func (c *Cluster) pool(w wishes) *pool {
	key, _ := json.Marshal(w) // it is plain data
	if p := c.pools[string(key)]; p != nil {
		return p
	}
	p, required := &pool{domains: map[string]map[string]int{}}, w.required()
	for _, n := range c.nodes {
		if n.meets(required) && (w.AnyState || n.isOpenTo(w.Tolerations)) {
			p.nodes = append(p.nodes, n)
		}
	}
	c.pools[string(key)] = p
	return p
}

func requiring(selector map[string]string, terms *corev1.NodeSelector) nodeaffinity.RequiredNodeAffinity {
	return nodeaffinity.NewRequiredNodeAffinity(selector, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}})
}

func (p *pool) domainsOf(key string) map[string]int {
	if p.domains[key] == nil {
		p.domains[key] = map[string]int{}
		for _, n := range p.nodes {
			if domain, ok := n.Labels[key]; ok {
				p.domains[key][domain]++
			}
		}
	}
	return p.domains[key]
}

var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func (n *node) isOpenTo(tolerations []corev1.Toleration) bool {
	return nodespec.IsUp(n.Node) && !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(tolerations, t)
	})
}

func tolerates(tolerations []corev1.Toleration, taint corev1.Taint) bool {
	return scheduling.TolerationsTolerateTaint(logr.Discard(), tolerations, &taint, true)
}

func (w wishes) required() []nodeaffinity.RequiredNodeAffinity {
	required := []nodeaffinity.RequiredNodeAffinity{requiring(w.Selector, w.Affinity)}
	for _, volume := range w.Volumes {
		required = append(required, requiring(nil, volume))
	}
	return required
}

func (n *node) meets(required []nodeaffinity.RequiredNodeAffinity) bool {
	return !slices.ContainsFunc(required, func(r nodeaffinity.RequiredNodeAffinity) bool {
		matches, _ := r.Match(n.Node) // for the scheduler too, a term that does not parse matches nothing
		return !matches
	})
}
