package turns

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy"
)

const (
	// settleTime lets ingress controllers and load balancers take a pod up.
	settleTime = 2 * time.Second
	// stuckTime lets a kubelet try a failed pull or start once more, which it does after 10 s.
	stuckTime = 25 * time.Second
	// mendTime is how long a shutdown that can be refused keeps its turn for replacements that are stuck.
	mendTime = 5 * time.Minute
	// prepareTime is the end of its wait that a shutdown which cannot be refused spends with
	// the turn, whether or not that has come, so that its pods are still replaced first. Any
	// other then stops waiting for the Jobs that can be retried.
	prepareTime = time.Minute
)

// advance takes t as far as it can go now.
func (p *pass) advance(t *Turn) {
	if t.wantsCheck() {
		p.answerCheck(t)
	}
	if (t.stage() == api.StageWaiting || t.stage() == api.StagePreparing) && p.isWithdrawn(t) {
		p.withdraw(t)
	}
	switch t.stage() {
	case api.StageWaiting:
		p.wait(t)
	case api.StagePreparing, api.StageDraining, api.StageStopping:
		p.hold(t)
	case api.StageRecovering, api.StageFailed:
		p.recover(t)
	}
}

// wait grants the turn if going down breaks nothing that waiting could save.
func (p *pass) wait(t *Turn) {
	spec, status := t.Record.Spec, &t.Record.Status
	limit, whose := p.limit, "the controller's"
	if order, ok := p.orderOf(t); ok {
		limit, whose = order.Limit, "the roll's"
	}
	if spec.Refusable && len(p.out) >= limit {
		status.Message = fmt.Sprintf("Node %s is out, and %s --max-unavailable allows %d at a time.", api.Some(p.out), whose, limit)
		return
	}
	v, err := p.judge(t)
	if err != nil {
		status.Message = "The cluster cannot be judged: " + err.Error()
		return
	}
	status.Check, status.Pods = &v.Check, v.Decisions()
	lastCall := p.isLastCall(t)
	if status.Message = p.obstacle(t, v); status.Message == "" || (!spec.Refusable && lastCall) {
		p.enter(t, api.StagePreparing, "")
		if p.out = append(p.out, t.Node.Name); spec.Refusable && lastCall { // its wait begins anew, so v no longer holds
			p.hold(t)
		} else {
			p.carryOn(t, v)
		}
	} else if isRefused(t, v) && len(p.out) == 0 { // or else another node's pods are on the move
		p.enter(t, api.StageCalledOff, status.Message)
	}
}

// isLastCall reports whether t's wait is nearly over.
func (p *pass) isLastCall(t *Turn) bool {
	return p.now.Sub(p.waitsSince(t)) >= t.wait()-min(t.wait()/2, prepareTime)
}

func isRefused(t *Turn, v *policy.Verdict) bool {
	return t.Record.Spec.Refusable && !v.Check.Safe && !v.Check.MayPass
}

// obstacle says why t may not go down now, or is empty.
func (p *pass) obstacle(t *Turn, v *policy.Verdict) string {
	switch found := v.Check.Errors(); {
	case t.Record.Spec.Refusable && len(found) > 0:
		return found[0].Sentence()
	case p.allIsLost(t):
		return ""
	case p.server != nil:
		return "Node " + p.server.Node.Name + ", which has the only API server, is going down first."
	case v.HasOnlyAPIServer && len(p.active) > 0:
		return "Node " + api.Some(p.active) + " needs the only API server, which is on this node, to stop its pods."
	default:
		return v.Passing
	}
}

// allIsLost reports whether the cluster is going down for good, so that no wait saves anything.
func (p *pass) allIsLost(t *Turn) bool {
	spec := t.Record.Spec
	return !spec.Refusable && ((p.server != nil && !p.server.Record.Spec.Returns) || (!spec.Returns && !p.view.HasSurvivor(t.Node.Name)))
}

// hold judges a node that has its turn anew, since its pods and the cluster change.
func (p *pass) hold(t *Turn) {
	v, err := p.judge(t)
	if err == nil {
		p.carryOn(t, v)
		return
	}
	p.view.Down(t.Node.Name)
	if p.active = append(p.active, t.Node.Name); t.stage().IsAwaited() {
		t.Record.Status.Message = "The cluster cannot be judged: " + err.Error()
	}
}

func (p *pass) carryOn(t *Turn, v *policy.Verdict) {
	status := &t.Record.Status
	if t.stage() == api.StagePreparing || status.Pods == nil {
		status.Check, status.Pods = &v.Check, v.Decisions()
	}
	if t.stage() == api.StagePreparing {
		p.prepare(t, v)
	}
	if t.stage() == api.StageDraining {
		p.drain(t, v)
	}
	if !t.stage().HoldsTurn() {
		return
	}
	p.view.Grant(v)
	p.view.Occupy(t.Node.Name, status.Pods)
	if p.active = append(p.active, t.Node.Name); v.HasOnlyAPIServer {
		p.server = t
	}
}

// prepare surges the pods that clients would miss. It ends once they have been replaced, and
// the work that it waits for has finished.
func (p *pass) prepare(t *Turn, v *policy.Verdict) {
	status := &t.Record.Status
	if p.allIsLost(t) {
		for uid, d := range status.Pods {
			d.NoReplacement, d.BudgetIsSpent = "the cluster is going down", true
			status.Pods[uid] = d
		}
		p.enter(t, api.StageStopping, "")
		return
	} else if isRefused(t, v) && len(p.out) == 1 {
		p.enter(t, api.StageCalledOff, p.obstacle(t, v))
		return
	}
	surges := false
	for _, pod := range v.Pods {
		if surges = surges || pod.Surges; pod.Surges && !podspec.IsSurged(pod.Spec) {
			t.Surge = append(t.Surge, pod.Spec)
		}
	}
	if status.Message = cmp.Or(p.awaitedReplacement(t, v), awaitedWork(v), p.obstacle(t, v)); status.Message != "" {
		if status.SettlingSince = nil; status.StuckSince != nil && p.now.Sub(status.StuckSince.Time) >= mendTime && insistsOnReplacement(t, v) {
			p.enter(t, api.StageCalledOff, status.Message)
		}
	} else if !surges || p.hasSettled(t) {
		p.enter(t, api.StageDraining, "")
	}
}

// awaitedReplacement says which one t still waits for. Replacements that cannot start are
// given up, unless the shutdown had better be called off.
func (p *pass) awaitedReplacement(t *Turn, v *policy.Verdict) string {
	status := &t.Record.Status
	awaited := slices.DeleteFunc(slices.Clone(v.Pods), func(pod *policy.Pod) bool { return pod.Awaits == "" })
	i := slices.IndexFunc(awaited, func(pod *policy.Pod) bool { return pod.Stuck == "" })
	if i >= 0 || len(awaited) == 0 {
		status.StuckSince = nil
	} else if status.StuckSince = cmp.Or(status.StuckSince, p.stamp()); p.now.Sub(status.StuckSince.Time) >= stuckTime && !insistsOnReplacement(t, v) {
		return ""
	}
	if len(awaited) == 0 {
		return ""
	}
	pod := awaited[max(0, i)]
	if pod.Stuck != "" {
		return fmt.Sprintf("%s: %s, and %s.", podspec.Key(pod.Spec), pod.Awaits, pod.Stuck)
	}
	return fmt.Sprintf("%s: %s.", podspec.Key(pod.Spec), pod.Awaits)
}

func insistsOnReplacement(t *Turn, v *policy.Verdict) bool {
	return t.Record.Spec.Refusable && slices.ContainsFunc(v.Pods, func(pod *policy.Pod) bool { return pod.Awaits != "" && !pod.MayInterrupt })
}

func awaitedWork(v *policy.Verdict) string {
	if len(v.Unfinished) == 0 {
		return ""
	}
	return "Pod " + api.Some(v.Unfinished) + " is left to finish."
}

func (p *pass) hasSettled(t *Turn) bool { return p.settlingFor(t) >= settleTime }
