package turns

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

const (
	// volumeTime is how long an operator may refuse before the pods with volumes are evicted
	// too, as a drain would have done. It may run storage that winddown does not know for such.
	volumeTime = 30 * time.Second
	// operatorTime is how long an operator is waited for where a longer wait is not wanted, or of no use.
	operatorTime = time.Minute
	// roleTime is how long a guarded pod's Services are waited for. Some get no endpoint before the pod is back.
	roleTime = 30 * time.Second
)

// drain evicts the pods that cannot leave behind the fence. It ends once they are gone, and their
// Services have an endpoint again. Like kubectl, it keeps to the pods that it began with: one
// that has lost its role is no longer guarded, and its successor may have its name.
func (p *pass) drain(t *Turn, v *policy.Verdict) {
	status := &t.Record.Status
	left := p.yetToLeave(t, v)
	clients := slices.DeleteFunc(slices.Clone(left), func(pod *policy.Pod) bool { return graph.ServesVolumes(pod.Spec) })
	if len(clients) > 0 { // a volume's server outlives them
		left = clients
	}
	for _, pod := range left {
		if pod.Spec.DeletionTimestamp == nil {
			t.Evict = append(t.Evict, pod.Spec)
		}
	}
	if len(left) > 0 {
		status.Message, status.SettlingSince = awaitedDeparture(t, left), nil
	} else if service := p.view.Unserved(t.Node.Name, status.Pods); service != "" && p.settlingFor(t) < roleTime {
		status.Message = "Service " + service + " has no endpoint on another node yet."
	} else {
		p.enter(t, api.StageStopping, "")
	}
}

// yetToLeave also notes in the decisions which pods join the drain, and which are left to the agent.
func (p *pass) yetToLeave(t *Turn, v *policy.Verdict) (left []*policy.Pod) {
	status, inStage := &t.Record.Status, p.now.Sub(t.Record.Status.Since.Time)
	status.Pods = maps.Clone(status.Pods) // the record as it was written has the same map
	refuses := slices.ContainsFunc(v.Pods, func(pod *policy.Pod) bool {
		d := status.Pods[pod.Spec.UID]
		return d.Operator != "" && !d.BudgetIsSpent && pod.Spec.DeletionTimestamp == nil
	})
	for _, pod := range v.Pods {
		d, known := status.Pods[pod.Spec.UID]
		if !known {
			continue
		}
		d.Drains = d.Drains || (refuses && inStage >= volumeTime && pod.UsesVolumes && d.Fate == api.Moves)
		if impatient := pod.MayBreakBudget || (!t.Record.Spec.Refusable && len(pod.Move.Last()) > 0); d.Operator != "" && impatient && inStage >= operatorTime {
			d.BudgetIsSpent = true
		}
		switch status.Pods[pod.Spec.UID] = d; {
		case !d.Drains:
		case pod.Spec.DeletionTimestamp == nil && d.BudgetIsSpent: // the agent stops it in place
		case pod.Spec.DeletionTimestamp == nil || p.now.Before(pod.Spec.DeletionTimestamp.Add(settleTime)): // past that, only the agent can help
			left = append(left, pod)
		}
	}
	return left
}

// awaitedDeparture names an operator's object before any other pod.
func awaitedDeparture(t *Turn, left []*policy.Pod) string {
	var names []string
	for _, pod := range left {
		if operator := t.Record.Status.Pods[pod.Spec.UID].Operator; operator != "" && pod.Spec.DeletionTimestamp == nil {
			return fmt.Sprintf("%s has not let pod %s go yet.", operator, podspec.Key(pod.Spec))
		}
		names = append(names, podspec.Key(pod.Spec))
	}
	return "Pod " + api.Some(names) + " has yet to leave."
}

// settlingFor is how long the stage has had nothing else to wait for.
func (p *pass) settlingFor(t *Turn) time.Duration {
	status := &t.Record.Status
	status.SettlingSince = cmp.Or(status.SettlingSince, p.stamp())
	return p.now.Sub(status.SettlingSince.Time)
}
