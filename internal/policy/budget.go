package policy

import (
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

var budgetExhausted = api.Rule{
	ID: graph.ExhaustedFinding, Severity: api.Error,
	Summary: "A disruption budget does not allow this node's pods to stop now.",
	Detail: "It allows no disruption at all, or fewer than the number of its pods that would be down together. Pods that move take turns, so they need only one between them. " +
		"A budget whose minAvailable is a number lets a Deployment's pod go once its replacement is ready. " +
		"A pod that several budgets select is reported too, since the API server refuses to evict it. " +
		"A shutdown that logind has announced waits for as long as it can, and then breaks the budget. `winddown reboot` does so only for a pod that ignores this finding.",
}

// demand is what the node's pods ask of one budget.
type demand struct {
	budget *policyv1.PodDisruptionBudget
	pods   []*Pod
	// staying counts the pods that are down until the node is back.
	staying int32
	moving  bool
}

// together is the most pods that would be down at the same time.
func (d *demand) together() int32 {
	if d.moving {
		return d.staying + 1
	}
	return d.staying
}

// budgetOf returns nil if none counts p as healthy.
func (t *trial) budgetOf(p *Pod) *policyv1.PodDisruptionBudget {
	if p.Move.DisruptionBudget == "" {
		return nil
	}
	return t.namespace(p.Spec.Namespace).budgetsOf(p.Spec)[0]
}

// spare is how many more of a budget's pods may be down. The budget's status counts those
// of a node that leaves for as long as they are ready, and for a moment longer.
func (t *trial) spare(b *policyv1.PodDisruptionBudget) int32 {
	if len(t.leavers) == 0 {
		return b.Status.DisruptionsAllowed
	}
	var healthy, leaving int32
	for _, m := range t.membersOf(b.Namespace).byBudget[b] {
		if t.isHealthy(m) || (m.ready && m.node == t.node.Name) {
			healthy++
		} else if m.ready {
			leaving++
		}
	}
	return min(b.Status.DisruptionsAllowed-leaving, healthy-b.Status.DesiredHealthy)
}

// isAtItsBest reports whether b will allow no more than it does now, since all its pods are healthy.
func isAtItsBest(b *policyv1.PodDisruptionBudget) bool {
	s := b.Status
	return s.ObservedGeneration >= b.Generation && len(s.DisruptedPods) == 0 && s.CurrentHealthy >= s.ExpectedPods
}

// yieldsToSurge reports whether extra pods would make d's budget allow what it does not. A
// percentage, or maxUnavailable: 0, is taken for its owner's word that no pod may be evicted.
func (d *demand) yieldsToSurge() bool {
	b := d.budget
	return b.Spec.MinAvailable != nil && b.Spec.MinAvailable.Type == intstr.Int && isAtItsBest(b) && b.Status.CurrentHealthy == b.Status.DesiredHealthy &&
		!slices.ContainsFunc(d.pods, func(p *Pod) bool { return !p.canSurge() })
}

func (t *trial) findExhaustedBudgets(demands []*demand) {
	for _, d := range demands {
		switch {
		case d.together() <= t.spare(d.budget):
		case d.yieldsToSurge():
			for _, p := range d.pods {
				p.Surges = true
			}
		default:
			t.addExhausted(d)
		}
	}
	for _, p := range t.Pods {
		if p.Move.DisruptionBudget != "" && !t.HasSurvivor(t.node.Name) {
			p.Move.BudgetIsSpent = true
		}
	}
}

// demands also reports the pods that cannot be evicted at all. A surged pod brings its own replacement.
func (t *trial) demands() (demands []*demand) {
	byBudget := map[*policyv1.PodDisruptionBudget]*demand{}
	for _, p := range t.Pods {
		if p.Move.DisruptionBudget == "" || podspec.IsStatic(p.Spec) || p.Spec.DeletionTimestamp != nil || podspec.IsSurged(p.Spec) {
			continue
		}
		budgets := t.namespace(p.Spec.Namespace).budgetsOf(p.Spec)
		if len(budgets) > 1 && p.Move.Eviction != graph.NoEviction {
			message := fmt.Sprintf("Disruption budgets %s and %s both select it, so the API server refuses to evict it.", budgets[0].Name, budgets[1].Name)
			t.add(budgetExhausted, p, lasting, message, "Narrow the selectors, so that only one budget selects the pod.")
			continue
		}
		d := byBudget[budgets[0]]
		if d == nil {
			d = &demand{budget: budgets[0]}
			byBudget[d.budget], demands = d, append(demands, d)
		}
		if d.pods = append(d.pods, p); p.Fate == api.Moves && p.Move.Eviction != graph.NoEviction {
			d.moving = true
		} else {
			d.staying++
		}
	}
	return demands
}

func (t *trial) addExhausted(d *demand) {
	b, s, here := d.budget, d.budget.Status, t.node.Name
	members := t.membersOf(b.Namespace).byBudget[b]
	var message string
	switch i := slices.IndexFunc(members, func(m *member) bool { return m.node != here && t.leavers[m.node].down }); {
	case i >= 0:
		message = fmt.Sprintf("Disruption budget %s has no disruption to spare, as node %s is shutting down with one of its pods.", b.Name, members[i].node)
	case s.DisruptionsAllowed > 0:
		message = fmt.Sprintf("Disruption budget %s allows %d of its pods to be down, and this node would take %d down together.", b.Name, s.DisruptionsAllowed, d.together())
	default:
		message = fmt.Sprintf("Disruption budget %s allows no disruption: %d of its %d pods are healthy, and it asks for %d.", b.Name, s.CurrentHealthy, s.ExpectedPods, s.DesiredHealthy)
	}
	o, remedy := t.outlookOfBudget(d, members), fmt.Sprintf("Wait until its pods are healthy again. This shows them:\nkubectl describe poddisruptionbudget -n %s %s", b.Namespace, b.Name)
	if o == lasting {
		remedy = fmt.Sprintf("Run more replicas on other nodes, or give the budget \"maxUnavailable: %d\". To break the budget, annotate the pod or its template:\n%s", d.together(), silence(budgetExhausted))
	}
	named := false // by the first pod that does not accept it
	for _, p := range d.pods {
		accepts := t.acceptsFor(p, budgetExhausted.ID)
		if p.Move.BudgetIsSpent = o != passing; accepts || !named {
			t.add(budgetExhausted, p, o, message, remedy)
		}
		named = named || !accepts
	}
}

func (t *trial) outlookOfBudget(d *demand, members []*member) outlook {
	here, s := t.node.Name, d.budget.Status
	var ready int32
	for _, m := range members {
		if m.ready {
			ready++
		}
	}
	statusLags := s.ObservedGeneration < d.budget.Generation || (ready > s.CurrentHealthy && d.budget.Status.ExpectedPods > 0)
	cramped := t.anotherReturns(here) && slices.ContainsFunc(d.pods, func(p *Pod) bool { return p.cramped }) && s.DisruptionsAllowed > 0
	switch {
	case t.recovering(members, here) != nil || statusLags || cramped:
		return passing
	case !isAtItsBest(d.budget) || (s.DisruptionsAllowed > 0 && t.anotherIsAway(here)), !slices.ContainsFunc(d.pods, func(p *Pod) bool { return !p.finishes() }):
		return mayPass
	default:
		return lasting
	}
}
