package check

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
)

var budgetExhausted = api.Rule{
	ID: replace.ExhaustedFinding, Severity: api.Error,
	Summary: "A disruption budget does not allow this node's pods to stop now.",
	Detail: "It allows no disruption at all, or fewer than the number of its pods that would be down together. Pods that move take turns, so they need only one between them. " +
		"A pod that several budgets select is reported too, since the API server refuses to evict it. " +
		"A shutdown that logind has announced waits for as long as it can, and then breaks the budget. `winddown reboot` does so only for a pod that ignores this finding.",
}

// demand is what the node's pods ask of one budget.
type demand struct {
	budget *policyv1.PodDisruptionBudget
	first  *pod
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

func (r *reboot) findExhaustedBudgets(ctx context.Context) {
	for _, d := range r.demands(ctx) {
		leavers := r.leaversOf(ctx, d.budget)
		switch allowed := d.budget.Status.DisruptionsAllowed; {
		case d.together() > allowed:
			r.addExhausted(d)
		case int(d.together())+len(leavers) > int(allowed):
			message := fmt.Sprintf("Disruption budget %s has no disruption to spare, as node %s is shutting down with one of its pods.", d.budget.Name, leavers[0])
			r.add(budgetExhausted, d.first, true, message, awaitHealth(d.budget))
		}
	}
}

// demands also reports the pods that cannot be evicted at all.
func (r *reboot) demands(ctx context.Context) (demands []*demand) {
	byBudget := map[*policyv1.PodDisruptionBudget]*demand{}
	for _, p := range r.pods {
		if p.Move.Budget == "" || podspec.IsStatic(p.Spec) || p.Spec.DeletionTimestamp != nil || podspec.Ignores(p.Spec.Annotations, budgetExhausted.ID) {
			continue
		}
		budgets := r.namespace(ctx, p.Spec.Namespace).Budgets.All(p.Spec)
		if len(budgets) > 1 && p.Move.Eviction != graph.NoEviction {
			message := fmt.Sprintf("Disruption budgets %s and %s both select it, so the API server refuses to evict it.", budgets[0].Name, budgets[1].Name)
			r.add(budgetExhausted, p, false, message, "Narrow the selectors, so that only one budget selects the pod.")
			continue
		}
		d := byBudget[budgets[0]]
		if d == nil {
			d = &demand{budget: budgets[0], first: p}
			byBudget[d.budget], demands = d, append(demands, d)
		}
		if p.fate == api.Moves && p.Move.Eviction != graph.NoEviction {
			d.moving = true
		} else {
			d.staying++
		}
	}
	return demands
}

func (r *reboot) addExhausted(d *demand) {
	s := d.budget.Status
	message := fmt.Sprintf("Disruption budget %s allows no disruption: %d of its %d pods are healthy, and it asks for %d.", d.budget.Name, s.CurrentHealthy, s.ExpectedPods, s.DesiredHealthy)
	if s.DisruptionsAllowed > 0 {
		message = fmt.Sprintf("Disruption budget %s allows %d of its pods to be down, and this node would take %d down together.", d.budget.Name, s.DisruptionsAllowed, d.together())
	}
	mayPass := !replace.IsAtItsBest(d.budget, 0) || (s.DisruptionsAllowed > 0 && r.anotherIsAway())
	remedy := awaitHealth(d.budget)
	if !mayPass {
		remedy = fmt.Sprintf("Run more replicas on other nodes, or give the budget \"maxUnavailable: %d\". To break the budget, annotate the pod:\n%s",
			d.together(), silence(budgetExhausted))
	}
	r.add(budgetExhausted, d.first, mayPass, message, remedy)
}

func awaitHealth(b *policyv1.PodDisruptionBudget) string {
	return fmt.Sprintf("Wait until its pods are healthy again. This shows them:\nkubectl describe poddisruptionbudget -n %s %s", b.Namespace, b.Name)
}
