package turns

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

// This file has the changes of stage that the agent makes, and the controller only sees.

// lapseTime is how long an agent may be late before it is taken for dead.
const lapseTime = time.Minute

// enter also notes that the queue has moved, if a turn begins, ends or is done with preparing.
func (p *pass) enter(t *Turn, stage api.Stage, message string) {
	status := &t.Record.Status
	if stage != t.stage() {
		p.noteChange(t, stage, message)
	}
	if stage.HoldsTurn() != t.stage().HoldsTurn() {
		if p.movedAt = p.now; stage.HoldsTurn() {
			status.GrantedAt, status.QueueMovedAt = p.stamp(), p.stamp()
		}
	}
	if stage != t.stage() {
		if stage == api.StageStopping {
			p.movedAt, status.BootID = p.now, t.Node.Status.NodeInfo.BootID
		}
		if stage == api.StageStopping || stage == api.StageBooting {
			status.DownAt = p.stamp()
		}
		status.Stage, status.Since, status.SettlingSince, status.StuckSince = stage, metav1.NewTime(p.now), nil, nil
	}
	status.Message = message
}

func (p *pass) stamp() *metav1.MicroTime { return new(metav1.NewMicroTime(p.now)) }

func (p *pass) follow(t *Turn) {
	if t.request == nil {
		p.followWithdrawal(t)
		return
	}
	p.followRequest(t)
	status, annotations := &t.Record.Status, t.Node.Annotations
	wentAhead, inStage := annotations[api.ShutdownAnnotation] != "", p.now.Sub(status.Since.Time)
	switch stage := t.stage(); {
	case wentAhead && (stage.IsAwaited() || stage == api.StageCalledOff):
		p.enter(t, api.StageStopping, "")
	case stage.IsAwaited() && p.now.Sub(p.waitsSince(t)) > t.wait()+lapseTime, stage == api.StageStopping && !wentAhead && inStage > lapseTime:
		if t.Record.Spec.Order != "" && !nodespec.IsReady(t.Node) {
			p.enter(t, api.StageDown, "It went down before it had stopped its pods.")
		} else {
			p.enter(t, api.StageCalledOff, "The agent has neither gone ahead nor withdrawn its request.")
		}
	case stage == api.StageStopping && (annotations[api.ReceiptAnnotation] != "" || (wentAhead && !nodespec.IsReady(t.Node))):
		p.followPowerOff(t)
	case stage == api.StageStopping && p.isLate(t, inStage-p.budgetOf(t)), stage == api.StageBooting && p.isLate(t, inStage):
		p.enter(t, api.StageDown, "It has not come back within "+p.bootTimeout(t).String()+".")
	}
}

func (p *pass) followWithdrawal(t *Turn) {
	switch t.stage() {
	case api.StageDraining, api.StageStopping, api.StageBooting:
		p.enter(t, api.StageRecovering, "")
	case api.StageIdle, api.StageRecovering, api.StageFailed:
	case api.StageDown:
		if t.Record.Spec.Order == "" {
			p.rest(t, "")
		} else { // it is back, and has yet to show that it has recovered
			p.enter(t, api.StageFailed, t.Record.Status.Message)
		}
	default:
		p.rest(t, "")
	}
}

// rest ends a shutdown.
func (p *pass) rest(t *Turn, message string) {
	p.enter(t, api.StageIdle, message)
	status := t.Record.Status
	t.Record.Spec, t.Record.Status = resource.Request{}, resource.Status{Stage: status.Stage, Since: status.Since, Message: message, CheckID: status.CheckID, Ended: status.Ended, BootSeconds: status.BootSeconds}
}

// followRequest takes a changed request to count its wait from now.
func (p *pass) followRequest(t *Turn) {
	if *t.request == t.Record.Spec {
		return
	}
	if t.request.ID != t.Record.Spec.ID || t.stage() == api.StageCalledOff || t.stage() == api.StageRecovering || t.stage() == api.StageFailed {
		p.rest(t, "")
		p.enter(t, api.StageWaiting, "")
	}
	t.Record.Spec, t.Record.Status.AskedAt = *t.request, p.stamp()
}

func (p *pass) followPowerOff(t *Turn) {
	if !t.Record.Spec.Returns {
		p.enter(t, api.StageDown, "")
		return
	}
	p.enter(t, api.StageBooting, "")
	t.Record.Status.LastKubeletReport = new(nodespec.ReadyCondition(t.Node).LastHeartbeatTime)
}

// isLate reports whether a node has been away for too long. A new leader first lets nodes catch up,
// since it may be the API server that was away.
func (p *pass) isLate(t *Turn, away time.Duration) bool {
	return away > p.bootTimeout(t) && p.now.Sub(p.leadsSince) > lapseTime
}

// waitsSince is from when a node's wait counts. For one that can be refused, that is the
// queue's last progress.
func (p *pass) waitsSince(t *Turn) time.Time {
	since := timeOf(t.Record.Status.AskedAt)
	if moved := timeOf(t.Record.Status.QueueMovedAt); t.Record.Spec.Refusable && moved.After(since) {
		return moved
	}
	return since
}

func (p *pass) budgetOf(t *Turn) time.Duration {
	reboot, _ := p.published.PlainReboot(t.Node) // with settings that cannot be read, BootTimeout has to do
	return reboot.Policy.Budget
}
