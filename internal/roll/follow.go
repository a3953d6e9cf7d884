package roll

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

// This file is about what becomes of the nodes that have had their orders.

// mostLapses is how many orders an agent may leave untaken. One may be lost to an outage of the API server.
const mostLapses = 2

// follow also drops the nodes that have been deleted before they went down.
func (r *run) follow() {
	r.status.Nodes = slices.DeleteFunc(r.status.Nodes, func(n resource.RolledNode) bool {
		return r.isGone(&n) && (n.State == resource.NodePending || (n.State == resource.NodeRebooting && (n.Stage == "" || n.Stage.IsAwaited())))
	})
	for i := range r.status.Nodes {
		if n := &r.status.Nodes[i]; n.State == resource.NodeRebooting {
			r.followOrder(n)
			r.moved = r.moved || n.State != resource.NodeRebooting
		}
	}
}

func (r *run) isGone(n *resource.RolledNode) bool {
	node := r.nodes[n.Name]
	return node == nil || (n.Order != nil && n.Order.NodeUID != node.UID)
}

func (r *run) followOrder(n *resource.RolledNode) {
	switch shutdown := r.shutdownOf(n.Name); {
	case r.isGone(n):
		r.fail(n, "Its Node was deleted while it was down.")
	case shutdown.Status.Ended != nil && shutdown.Status.Ended.Order == n.Order.ID:
		r.conclude(n, *shutdown.Status.Ended)
	case shutdown.Spec.Order == n.Order.ID:
		n.Stage, n.Message = shutdown.Status.Stage, clip(shutdown.Status.Message)
	case n.Stage != "" && r.nodes[n.Name].Status.NodeInfo.BootID != n.Order.BootID:
		r.fail(n, "It has rebooted, but its NodeShutdown was deleted, so it is not known whether its pods are back.")
	case !r.isWanted(r.roll, r.Now):
		reset(n, resource.NodePending)
	case r.Now.Before(n.Order.ExpiresAt.Time):
	case n.Lapses+1 < mostLapses:
		reset(n, resource.NodePending)
		n.Lapses++
	default:
		r.passOver(n, `Its agent did not take the order to reboot. "winddown doctor" and the agent's log on the node may say why.`, nil)
	}
}

func reset(n *resource.RolledNode, state resource.NodeState) {
	*n = resource.RolledNode{Name: n.Name, State: state, Lapses: n.Lapses}
}

func (r *run) conclude(n *resource.RolledNode, ended resource.Ending) {
	rebooted := r.nodes[n.Name].Status.NodeInfo.BootID != n.Order.BootID
	i := slices.IndexFunc(r.status.Nodes, func(other resource.RolledNode) bool {
		return other.Name == ended.Suspect && other.State == resource.NodeDone
	})
	if i >= 0 { // it had no pod that could show its fault, until this one came
		r.fail(&r.status.Nodes[i], "It is back, but a pod that has moved there does not turn ready. "+ended.Message)
	}
	switch {
	case ended.Result == resource.Recovered:
		r.status.Proven = r.done(n, ended) && !r.isHalted()
	case i >= 0 && rebooted:
		r.done(n, ended)
	case ended.Result == resource.Failed:
		r.fail(n, ended.Message)
	case ended.Result == resource.Withdrawn || i >= 0:
		reset(n, resource.NodePending)
	default:
		r.passOver(n, ended.Message, ended.Findings)
	}
}

// done is false if the node's report cannot be read yet.
func (r *run) done(n *resource.RolledNode, ended resource.Ending) bool {
	report := r.Snapshot.LastShutdown(n.Name)
	if r.Snapshot.TakeErr() != nil {
		return false
	}
	took := r.Now.Sub(n.Order.GivenAt.Time)
	reset(n, resource.NodeDone)
	if n.Seconds = int64(took / time.Second); resource.RequestID(report.StartedAt) != ended.Request || report.Outcome == api.Unfinished {
		n.Message = "It has published no report, so its harm is not known."
		return true
	}
	n.Harm = slices.DeleteFunc(slices.Clone(api.HarmIDs), func(id api.HarmID) bool { return !slices.Contains(report.Harm, id) }) // a node writes what it likes
	return true
}

// mostExplained is how many nodes that are passed over keep their message, so that a Roll stays small.
const mostExplained = 200

func (r *run) passOver(n *resource.RolledNode, message string, findings []string) {
	reset(n, resource.NodePassedOver)
	if n.Findings = findings; r.status.Count(resource.NodePassedOver) <= mostExplained {
		n.Message = clip(message)
	}
}

// fail halts the roll. Its message stays that of the first node.
func (r *run) fail(n *resource.RolledNode, why string) {
	n.State, n.Stage, n.Message, r.status.Proven = resource.NodeFailed, "", clip(why), false
	if r.isHalted() {
		return
	}
	r.status.Halts = max(r.status.Halts, r.roll.Spec.ResumedHalt) + 1
	r.status.Message = fmt.Sprintf(`Node %s has failed, and stays cordoned. %s Mend the node or delete it, and run "winddown roll resume". To end the roll, run "winddown roll cancel".`, n.Name, n.Message)
}

func (r *run) isHalted() bool { return r.status.Halts > r.roll.Spec.ResumedHalt }

// owesCordon reports whether a failed node has yet to get the roll's.
func (r *run) owesCordon() bool {
	return slices.ContainsFunc(r.status.Nodes, func(n resource.RolledNode) bool {
		return n.State == resource.NodeFailed && !r.isGone(&n) && lacksCordon(r.nodes[n.Name], r.roll.Name)
	})
}

// forgive takes a failed node for done once it has recovered after all, or a person has lifted its cordon.
func (r *run) forgive() {
	for i := range r.status.Nodes {
		n := &r.status.Nodes[i]
		if n.State != resource.NodeFailed || r.isGone(n) {
			continue
		}
		node, shutdown := r.nodes[n.Name], r.shutdownOf(n.Name).Status
		switch ended := cmp.Or(shutdown.Ended, &resource.Ending{}); {
		case shutdown.Stage != api.StageIdle || !nodespec.IsReady(node):
		case node.Spec.Unschedulable && (n.Order == nil || ended.Order != n.Order.ID || ended.Result != resource.Recovered):
		case n.Order == nil: // it was done before, and failed by another node's pod
			n.State, n.Message = resource.NodeDone, ""
		case node.Status.NodeInfo.BootID == n.Order.BootID:
			reset(n, resource.NodePending)
		default:
			r.done(n, *ended)
		}
	}
}
