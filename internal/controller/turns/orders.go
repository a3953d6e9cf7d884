package turns

import (
	"cmp"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/roll"
)

// This file is about the turns that a roll has ordered. The roll's status has its orders, and
// a node's record only repeats one until the agent has taken it.

// orderOf returns the order that t's shutdown obeys, if a roll still follows that.
func (p *pass) orderOf(t *Turn) (roll.Order, bool) {
	order, ok := p.orders[t.Node.Name]
	return order, ok && order.ID == t.Record.Spec.Order
}

func (p *pass) bootTimeout(t *Turn) time.Duration {
	if order, ok := p.orderOf(t); ok {
		return order.BootTimeout
	}
	return p.BootTimeout
}

// isWithdrawn reports whether t obeys an order that no longer stands, and can still be refused.
func (p *pass) isWithdrawn(t *Turn) bool {
	order, ok := p.orderOf(t)
	return t.Record.Spec.Order != "" && t.Record.Spec.Refusable && (!ok || !order.Wanted || p.halts)
}

func (p *pass) withdraw(t *Turn) {
	const why = "Its roll has taken the order back."
	p.end(t, resource.Withdrawn, why)
	p.enter(t, api.StageCalledOff, why)
}

// noteChange comes before t enters another stage.
func (p *pass) noteChange(t *Turn, stage api.Stage, message string) {
	status := &t.Record.Status
	if t.Record.Spec.Order == "" {
		return
	}
	switch hasEnded := status.Ended != nil && status.Ended.Order == t.Record.Spec.Order; {
	case stage == api.StageStopping:
		status.Closed = true
	case stage == api.StageRecovering && status.BootID == t.Node.Status.NodeInfo.BootID: // the stage Booting may have gone unseen
		status.LastKubeletReport = new(nodespec.ReadyCondition(t.Node).LastHeartbeatTime)
	case stage.HoldsTurn() || stage == api.StageWaiting:
	case hasEnded:
		status.Closed = false
	case stage == api.StageCalledOff || (t.stage().IsAwaited() && stage != api.StageDown):
		p.end(t, resource.Refused, cmp.Or(message, "Its agent called the reboot off. "+status.Message))
	default:
		p.end(t, resource.Failed, cmp.Or(message, "It was shut down again, or powered off, before it had recovered."))
	}
}

// end tells the roll what came of its order, if there was one.
func (p *pass) end(t *Turn, result resource.Result, message string) {
	spec, status := t.Record.Spec, &t.Record.Status
	if spec.Order == "" {
		return
	}
	ending := &resource.Ending{Order: spec.Order, Request: spec.ID, Result: result, Message: message}
	if result == resource.Refused && status.Check != nil {
		for _, f := range status.Check.Errors() {
			ending.Findings = append(ending.Findings, f.ID)
		}
		ending.Findings = slices.Compact(slices.Sorted(slices.Values(ending.Findings)))
	}
	if result == resource.Refused && t.stage() == api.StagePreparing {
		ending.Suspect = p.unreplaced(t).Node
	} else if _, laggard := p.missing(t); result == resource.Failed && t.stage() == api.StageRecovering && laggard.Node != t.Node.Name {
		ending.Suspect = laggard.Node
	}
	_, followed := p.orderOf(t)
	status.Ended, status.Closed, p.halts = ending, false, p.halts || (followed && result == resource.Failed)
}

// advanceRolls also passes their orders on to the agents.
func (p *pass) advanceRolls(turns []*Turn, rolls []*resource.Roll) ([]*Turn, []*resource.Roll) {
	records := make(map[string]*resource.NodeShutdown, len(turns))
	for _, t := range turns {
		records[t.Node.Name], t.Record.Status.Order = t.Record, nil
	}
	rolls = p.director.Advance(roll.Situation{Now: p.now, Snapshot: p.snapshot, Published: p.published, View: p.view, Out: p.out, Shutdowns: records}, rolls)
	orders := roll.Orders(rolls, p.now)
	for _, node := range p.snapshot.Nodes() {
		order, record := orders[node.Name], records[node.Name]
		if order.Wanted && record == nil {
			record = newRecord(node, p.now)
			turns = append(turns, &Turn{Node: node, Record: record})
		}
		if order.Wanted && record.Spec.Order != order.ID {
			record.Status.Order = &order.Order
		}
	}
	return turns, rolls
}
