package roll

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/policy"
)

// Snapshot is the cluster for one of the controller's passes.
type Snapshot interface {
	policy.Snapshot
	// LastShutdown is zero if the node has published none.
	LastShutdown(node string) api.Summary
	// TakeErr returns the first read that has failed since the last call.
	TakeErr() error
}

// Situation is the cluster once the controller has moved all turns on.
type Situation struct {
	Now       time.Time
	Snapshot  Snapshot
	Published check.Published
	// View knows of the nodes that hold a turn, and Out names those that count against a limit.
	View *policy.View
	Out  []string
	// Shutdowns has them by node.
	Shutdowns map[string]*resource.NodeShutdown
}

func (s Situation) shutdownOf(node string) *resource.NodeShutdown {
	return cmp.Or(s.Shutdowns[node], &resource.NodeShutdown{Status: resource.Status{Stage: api.StageIdle}})
}

// Director moves Rolls on. What it remembers between passes only saves time. The zero value is ready for use.
type Director struct {
	// refusals has why each pending node could not go when it was last judged.
	refusals map[string]refusal
}

// run is the work on one Roll in one pass.
type run struct {
	*Director
	Situation
	rules
	roll   *resource.Roll
	status *resource.RollStatus
	nodes  map[string]*corev1.Node
	// moved means that a node has begun or ended in this pass.
	moved bool
}

// Advance returns rolls with the oldest first, and a changed copy of each that is not over.
func (d *Director) Advance(s Situation, rolls []*resource.Roll) []*resource.Roll {
	rolls = slices.SortedFunc(slices.Values(rolls), func(a, b *resource.Roll) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i, before := range rolls {
		if before.Status.Phase.IsOver() {
			continue
		}
		var ahead string
		if holder := Holder(rolls); holder != nil && holder != before {
			ahead = holder.Name
		}
		rolls[i] = before.DeepCopy()
		r := &run{Director: d, Situation: s, roll: rolls[i], status: &rolls[i].Status, nodes: map[string]*corev1.Node{}}
		for _, node := range s.Snapshot.Nodes() {
			r.nodes[node.Name] = node
		}
		r.advance(ahead)
	}
	return rolls
}

// Holder returns the roll that keeps all others from running, or nil.
func Holder(rolls []*resource.Roll) *resource.Roll {
	for _, holds := range []func(resource.RollStatus) bool{
		func(s resource.RollStatus) bool { return s.Count(resource.NodeRebooting) > 0 },
		func(s resource.RollStatus) bool { return s.Phase == resource.RollHalted },
		func(s resource.RollStatus) bool { return s.Phase == resource.RollRunning },
		func(s resource.RollStatus) bool {
			return s.Phase == resource.RollPaused && s.Count(resource.NodePending) > 0
		},
	} {
		if i := slices.IndexFunc(rolls, func(r *resource.Roll) bool { return holds(r.Status) }); i >= 0 {
			return rolls[i]
		}
	}
	return nil
}

// advance takes the name of the roll that this one has to wait for, if there is one.
func (r *run) advance(ahead string) {
	spec, status, before := r.roll.Spec, r.status, r.status.Phase
	terms, invalid := Parse(spec)
	r.rules = rules{Terms: terms, now: r.Now, view: r.View, published: r.Published}
	if changed := status.ObservedGeneration != r.roll.Generation; invalid == nil && changed && status.StartedAt == nil {
		invalid = r.Verify(r.Snapshot.Nodes())
	} else if invalid == nil && !changed && before == resource.RollInvalid {
		return // a node that matches only later is not what its author meant
	}
	status.ObservedGeneration = r.roll.Generation

	r.follow()
	halted := r.isHalted() && (!spec.Cancelled || r.owesCordon())
	if !halted {
		r.forgive()
	}
	switch {
	case halted:
		status.Phase = resource.RollHalted
	case spec.Cancelled && status.Count(resource.NodeRebooting) > 0:
		r.enter(resource.RollCancelling, "The nodes that are under way finish first.")
	case spec.Cancelled:
		r.enter(resource.RollCancelled, Tally(*status))
	case invalid != nil:
		r.enter(resource.RollInvalid, invalid.Error())
	case status.StartedAt != nil && !spec.Repeat && r.isFinished():
		r.finish()
	case spec.Paused && status.Count(resource.NodeRebooting) > 0:
		r.enter(resource.RollPaused, "No further node begins, and those that are cordoned already finish. To go on, run: winddown roll resume")
	case spec.Paused:
		r.enter(resource.RollPaused, "No further node goes down. To go on, run: winddown roll resume")
	case !r.window.isOpen(r.Now):
		r.enter(resource.RollScheduled, "Its window opens on "+r.window.opening(r.Now).Format("Monday, 2 January, at 15:04 MST")+".")
	case ahead != "":
		r.enter(resource.RollQueued, "Roll "+ahead+" has to end first.")
	default:
		r.carryOn()
	}
	r.sumUp(before)
}

func (r *run) enter(phase resource.RollPhase, message string) {
	r.status.Phase, r.status.Message = phase, clip(message)
}

func (r *run) isFinished() bool {
	return r.status.Count(resource.NodePending)+r.status.Count(resource.NodeRebooting) == 0
}

func (r *run) carryOn() {
	if r.pickNodes(); r.status.Phase != resource.RollRunning && !r.isFinished() { // time spent in another phase is no wait
		r.moved, r.refusals = true, nil
	}
	if message := r.giveOrders(); r.isFinished() {
		r.finish()
	} else {
		r.enter(resource.RollRunning, message)
	}
}

func (r *run) finish() {
	switch {
	case r.roll.Spec.Repeat && r.ifRequired:
		r.enter(resource.RollScheduled, "No further node asks for a reboot.")
	case r.roll.Spec.Repeat:
		r.enter(resource.RollScheduled, "It begins again in its next window.")
	case len(r.status.Nodes) == 0:
		r.enter(resource.RollComplete, "No node asks for a reboot.")
	default:
		r.enter(resource.RollComplete, Tally(*r.status))
	}
}

// pickNodes fills the list when the roll begins. One that repeats takes each node at most once in a window.
func (r *run) pickNodes() {
	status := r.status
	if status.StartedAt != nil && !r.roll.Spec.Repeat {
		return
	}
	matching, _ := r.Pick(r.Snapshot.Nodes()) // Verify has had its say, and nodes may have gone since
	wanted := r.wanted(matching, r.Now)
	status.Limit = int32(LimitOf(r.limit, len(matching)))
	if status.StartedAt == nil || (len(wanted) > 0 && r.isFinished() && status.MovedAt.Time.Before(r.window.opening(r.Now))) {
		status.StartedAt, status.Nodes, status.Proven, r.moved = new(metav1.NewTime(r.Now)), nil, false, true
	}
	listed := map[string]bool{}
	for _, n := range status.Nodes {
		listed[n.Name] = true
	}
	for _, node := range inOrder(slices.DeleteFunc(wanted, func(n *corev1.Node) bool { return listed[n.Name] }), r.Snapshot.PodsOn) {
		if len(status.Nodes) < mostNodes {
			status.Nodes = append(status.Nodes, resource.RolledNode{Name: node.Name, State: resource.NodePending})
		}
	}
}

// sumUp fills in what is only for people to read.
func (r *run) sumUp(before resource.RollPhase) {
	status := r.status
	if status.StartedAt != nil {
		status.Progress = fmt.Sprintf("%d/%d", status.Count(resource.NodeDone), len(status.Nodes))
	}
	if r.moved {
		status.MovedAt = new(metav1.NewTime(r.Now))
	}
	if status.Phase != resource.RollRunning {
		status.ExpectedEnd = nil
	} else if r.moved || before != resource.RollRunning {
		status.ExpectedEnd = new(metav1.NewTime(r.expectedEnd()))
	}
}

// Tally counts a roll's nodes in a sentence.
func Tally(s resource.RollStatus) string {
	text := fmt.Sprintf("%d of %d nodes rebooted", s.Count(resource.NodeDone), len(s.Nodes))
	if n := len(slices.DeleteFunc(slices.Clone(s.Nodes), func(n resource.RolledNode) bool { return len(n.Harm) == 0 })); n > 0 {
		text += fmt.Sprintf(", %d with harm", n)
	}
	if n := s.Count(resource.NodePassedOver); n > 0 {
		text += fmt.Sprintf(", %d passed over", n)
	}
	if n := s.Count(resource.NodeFailed); n > 0 {
		text += fmt.Sprintf(", %d failed", n)
	}
	return text + "."
}

// clip bounds a message, which may quote what a node or a user wrote.
func clip(message string) string { return fmt.Sprintf("%.600s", message) }
