package turns

import (
	"cmp"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/policy"
)

const (
	// recoveryTime is how long a node keeps its turn once it is back, unless a roll has rebooted it.
	recoveryTime = 5 * time.Minute
	// replaceTime is how long after a node's pods have stopped their owners may still be making replacements.
	replaceTime = 10 * time.Second
)

// recover ends the turn once the kubelet is back, and the node's pods are as ready as before.
func (p *pass) recover(t *Turn) {
	status := &t.Record.Status
	_, rolled := p.orderOf(t)
	missing, laggard := p.missing(t)
	if status.Closed = status.Closed && missing != "" && !laggard.NeedsScheduler && cmp.Or(laggard.Node, t.Node.Name) == t.Node.Name; missing != "" {
		status.SettlingSince = nil
	}
	switch {
	case missing == "" && p.hasSettled(t):
		p.conclude(t)
	case t.stage() == api.StageFailed:
		if nodespec.IsUp(t.Node) && p.now.Sub(status.Since.Time) > lapseTime { // a person has lifted its cordon
			p.rest(t, "")
		}
	case rolled && missing != "" && p.isLate(t, p.now.Sub(cmp.Or(timeOf(status.DownAt), status.Since.Time))):
		p.enter(t, api.StageFailed, "It has not recovered within "+p.bootTimeout(t).String()+". "+missing)
	case !rolled && p.now.Sub(status.Since.Time) > recoveryTime:
		p.rest(t, "The node did not recover within "+recoveryTime.String()+". "+missing)
	default:
		status.Message = missing
	}
}

// missing says what is not back yet, or is empty. For a roll, that includes the pods that have moved.
func (p *pass) missing(t *Turn) (string, policy.Laggard) {
	status := t.Record.Status
	if !nodespec.IsReady(t.Node) || new(nodespec.ReadyCondition(t.Node).LastHeartbeatTime).Equal(status.LastKubeletReport) {
		return "The kubelet has not reported that the node is ready.", policy.Laggard{}
	}
	stayed, moved := p.view.Unrecovered(t.Node.Name, status.Pods), p.unreplaced(t)
	if stayed.Pod != "" {
		stayed.NeedsScheduler = stayed.NeedsScheduler || moved.NeedsScheduler
		return "Pod " + stayed.Pod + " is not ready again.", stayed
	}
	return awaitedLaggard(moved), moved
}

func (p *pass) unreplaced(t *Turn) policy.Laggard {
	status, until := t.Record.Status, p.now
	if t.Record.Spec.Order == "" || status.GrantedAt == nil {
		return policy.Laggard{}
	} else if status.DownAt != nil {
		until = status.DownAt.Add(replaceTime)
	}
	return p.view.Unreplaced(t.Node.Name, status.Pods, status.GrantedAt.Time, until)
}

func awaitedLaggard(l policy.Laggard) string {
	switch {
	case l.Pod == "":
		return ""
	case l.Node == "":
		return "The replacement " + l.Pod + " has no node."
	default:
		return "The replacement " + l.Pod + " on node " + l.Node + " is not ready."
	}
}

// conclude ends the turn of a node that has recovered. A forecast goes by how long that took.
func (p *pass) conclude(t *Turn) {
	status := &t.Record.Status
	if status.DownAt == nil || status.BootID == t.Node.Status.NodeInfo.BootID {
		p.end(t, resource.Refused, `Its shutdown was called off before the reboot. "winddown report --node `+t.Node.Name+`" says why.`)
	} else if p.end(t, resource.Recovered, ""); t.stage() == api.StageRecovering {
		status.BootSeconds = max(1, int64(p.now.Sub(status.DownAt.Time)/time.Second))
	}
	if t.stage().HoldsTurn() && nodespec.IsUp(t.Node) { // so that the node which waited for this one is the next
		p.view.Returned(t.Node.Name)
	}
	p.out = slices.DeleteFunc(p.out, func(name string) bool { return name == t.Node.Name })
	p.rest(t, "")
}
