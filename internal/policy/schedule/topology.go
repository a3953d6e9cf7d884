package schedule

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// rule allows a pod only into some of the domains of a topology key.
type rule struct {
	name, key string
	// counts has, for each domain, the pods there that the rule is about.
	counts map[string]int
	allows func(count int, hasKey bool) bool
}

type rules []rule

// against names the first rule that keeps the pod off n, or is empty.
func (rs rules) against(n *node) string {
	for _, r := range rs {
		if domain, hasKey := n.Labels[r.key]; !r.allows(r.counts[domain], hasKey) {
			return r.name
		}
	}
	return ""
}

func antiAffinityOf(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func affinityOf(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		return a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// rulesFor has the rules that depend on where other pods are.
func (d *Departure) rulesFor(r Request) (all rules) {
	exists := func(p *resident) bool { return p.node != d.leaving || r.Beside }
	for _, t := range d.termsOf(r.Pod, antiAffinityOf(r.Pod)) {
		all = append(all, rule{"its anti-affinity", t.key, d.count(t, exists), isEmpty})
	}
	for _, t := range d.termsOf(r.Pod, affinityOf(r.Pod)) {
		counts := d.count(t, exists)
		first := len(counts) == 0 && t.selects(r.Pod.Namespace, r.Pod.Labels) // of a group that sticks together
		all = append(all, rule{"its pod affinity", t.key, counts, func(count int, hasKey bool) bool { return hasKey && (count > 0 || first) }})
	}
	for _, c := range r.Pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule {
			// By then the node has a taint, and a surged pod has lost its template's hash.
			ownCount := r.Surged && !honoursTaints(c) && !slices.Contains(c.MatchLabelKeys, podspec.TemplateHash)
			counts := d.count(spreadTerm(r.Pod, c), func(p *resident) bool { return (p.node != d.leaving || ownCount) && !p.terminating })
			limit := d.fewest(r, c, counts) + int(c.MaxSkew)
			all = append(all, rule{"its topology spread", c.TopologyKey, counts, func(count int, hasKey bool) bool { return hasKey && count < limit }})
		}
	}
	return append(all, d.repulsion(r)...)
}

func honoursTaints(c corev1.TopologySpreadConstraint) bool {
	return c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
}

func spreadTerm(pod *corev1.Pod, c corev1.TopologySpreadConstraint) term {
	selector := c.LabelSelector.DeepCopy()
	for _, key := range c.MatchLabelKeys {
		if value, ok := pod.Labels[key]; ok && selector != nil {
			metav1.AddLabelToSelector(selector, key, value)
		}
	}
	return term{namespaces: []string{pod.Namespace}, selector: selectorOf(selector), key: c.TopologyKey}
}

// fewest returns the count of the emptiest domain. By default the domain of a cordoned
// node counts too, which is why a strict spread over hosts often cannot move at all.
func (d *Departure) fewest(r Request, c corev1.TopologySpreadConstraint, counts map[string]int) int {
	w := wishesOf(Request{Pod: r.Pod})
	if c.NodeAffinityPolicy != nil && *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore {
		w.Selector, w.Affinity = nil, nil
	}
	w.AnyState = !honoursTaints(c)
	domains := d.pool(w).domainsOf(c.TopologyKey)
	total := len(domains)
	if !w.AnyState && d.leaving.isOpenTo(w.Tolerations) && domains[d.leaving.Labels[c.TopologyKey]] == 1 {
		total--
	}
	if len(counts) < max(total, int(*cmp.Or(c.MinDomains, new(int32(1))))) {
		return 0
	}
	return slices.Min(slices.Collect(maps.Values(counts)))
}

// count returns, by domain, how many of the pods that t selects count.
func (d *Departure) count(t term, counts func(*resident) bool) map[string]int {
	found := map[string]int{}
	tally := func(pods []*resident) {
		for _, p := range pods {
			if domain, hasKey := p.node.Labels[t.key]; hasKey && counts(p) && d.left[p.uid] != p.node && t.selects(p.namespace, p.labels) {
				found[domain]++
			}
		}
	}
	if tally(d.placed); t.everywhere {
		t.namespaces = d.namespacesWith(labels.Everything())
	}
	for _, namespace := range t.namespaces {
		d.readResidents(namespace)
		tally(d.residents.Select(namespace, t.selector))
	}
	return found
}

// readResidents adds a namespace's pods to c.residents, once.
func (c *Cluster) readResidents(namespace string) {
	if c.namespacesRead[namespace] {
		return
	}
	for _, pod := range c.source.PodsIn(namespace) {
		if n := c.byName[pod.Spec.NodeName]; n != nil && !podspec.IsFinished(pod) {
			c.residents.Add(namespace, pod.Labels, &resident{pod.UID, namespace, pod.Labels, n, pod.DeletionTimestamp != nil})
		}
	}
	c.namespacesRead[namespace] = true
}
