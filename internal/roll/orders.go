package roll

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

const (
	// orderLife is how long an agent has to take its order. It allows for the node's clock.
	orderLife = 2 * time.Minute
	// searchTime is how long one pass looks for nodes that can go.
	searchTime = 300 * time.Millisecond
	// A node that could not go is judged again after retryTime. In a large roll it takes
	// retryEach for each pending node, so that all get their chance.
	retryTime, retryEach = 2 * time.Second, 40 * time.Millisecond
	// mostWaiting is how many pending nodes say what they wait for, and are judged again whenever a node ends.
	mostWaiting = 20
)

type refusal struct {
	obstacle
	at time.Time
}

// Order is one that a roll has given, with what the roll asks of the node's turn.
type Order struct {
	resource.Order
	// Wanted is false if the node is not to go down after all.
	Wanted      bool
	Limit       int
	BootTimeout time.Duration
}

// Orders returns those of the nodes that are under way, by node.
func Orders(rolls []*resource.Roll, now time.Time) map[string]Order {
	orders := map[string]Order{}
	for _, roll := range rolls {
		if roll.Status.Phase.IsOver() {
			continue
		}
		terms, invalid := Parse(roll.Spec)
		for _, n := range roll.Status.Nodes {
			if n.State == resource.NodeRebooting {
				orders[n.Name] = Order{*n.Order, invalid == nil && terms.isWanted(roll, now), int(roll.Status.Limit), terms.bootTimeout}
			}
		}
	}
	return orders
}

// isWanted reports whether a roll's nodes may still go down.
func (t Terms) isWanted(roll *resource.Roll, now time.Time) bool {
	return roll.Status.Phase == resource.RollRunning && !roll.Spec.Paused && !roll.Spec.Cancelled && t.window.isOpen(now)
}

// giveOrders has as many nodes begin as may, and says what the roll is doing.
func (r *run) giveOrders() (message string) {
	matching, _ := r.Pick(r.Snapshot.Nodes())
	r.status.Limit, r.proven = int32(LimitOf(r.limit, len(matching))), r.status.Proven
	r.status.Nodes = slices.DeleteFunc(r.status.Nodes, func(n resource.RolledNode) bool {
		return n.State == resource.NodePending && r.noLongerWants(r.nodes[n.Name], r.Now)
	})
	var ordered []string
	out, pending, entries := slices.Clone(r.Out), []*corev1.Node{}, map[string]*resource.RolledNode{}
	for i := range r.status.Nodes {
		n := &r.status.Nodes[i]
		switch entries[n.Name] = n; n.State {
		case resource.NodePending:
			pending = append(pending, r.nodes[n.Name])
		case resource.NodeRebooting:
			if r.count(r.nodes[n.Name], n.Alone); !slices.Contains(r.Out, n.Name) {
				out, ordered = append(out, n.Name), append(ordered, n.Name)
			}
		case resource.NodeFailed:
			if !r.isGone(n) && !slices.Contains(r.Out, n.Name) {
				out = append(out, n.Name)
			}
		default:
		}
	}
	if message = r.search(r.firstToTry(pending), entries, out, ordered); r.rebooting == 0 {
		return message
	}
	var names []string
	for _, n := range r.status.Nodes {
		if n.State == resource.NodeRebooting {
			names = append(names, n.Name)
		}
	}
	return "Node " + api.Some(names) + " is under way."
}

// search returns what the first node that cannot go waits for.
func (r *run) search(pending []*corev1.Node, entries map[string]*resource.RolledNode, out, ordered []string) (message string) {
	limit, began, waiting := int(r.status.Limit), time.Now(), 0
	if len(pending) == 0 || (r.rebooting > 0 && r.isShut(len(out), limit)) {
		return ""
	}
	r.expectOrdered(ordered)
	if r.refusals == nil || (r.moved && r.rebooting == 0) {
		r.refusals = map[string]refusal{}
	} else if r.moved { // the first have the longest chains, and must not lose the place that they have waited for
		for _, node := range pending[:min(len(pending), mostWaiting)] {
			delete(r.refusals, node.Name)
		}
	}
	for _, node := range pending {
		n, last := entries[node.Name], r.refusals[node.Name]
		switch {
		case r.rebooting > 0 && r.isShut(len(out), limit), time.Since(began) > searchTime:
			return message
		case r.keepsApart(node):
			continue
		case len(out) >= limit:
			last.obstacle = overLimit(out, limit)
		case r.shutdownOf(node.Name).Status.Stage != api.StageIdle && nodespec.IsReady(node):
			last.obstacle = obstacle{message: "It has a shutdown of its own under way."}
		case r.Now.Sub(last.at) >= max(retryTime, retryEach*time.Duration(len(pending))):
			v, o := r.judge(node)
			if err := r.Snapshot.TakeErr(); err != nil {
				return "The cluster cannot be judged: " + err.Error()
			} else if o.message == "" {
				r.order(n, node, r.grant(node, v))
				out = append(out, node.Name)
				continue
			}
			last = refusal{o, r.Now}
			r.refusals[node.Name] = last
		}
		if r.givesUp(last.obstacle) {
			r.passOver(n, last.message, last.ids())
		} else if waiting++; waiting <= mostWaiting {
			n.Message, message = clip(last.message), cmp.Or(message, "Node "+node.Name+" waits. "+last.message)
		}
	}
	return message
}

// expectOrdered has later verdicts allow for the nodes that have an order, and no turn yet.
func (r *run) expectOrdered(names []string) {
	for _, name := range names {
		if v, err := r.verdict(r.nodes[name]); err == nil {
			r.expect(name, v)
		}
	}
}

// givesUp is false while any node has a turn, since its pods are on the move and may mend the verdict.
func (r *run) givesUp(o obstacle) bool {
	if r.rebooting > 0 || slices.ContainsFunc(r.Out, func(name string) bool { return r.shutdownOf(name).Status.Stage.HoldsTurn() }) {
		return false
	}
	return o.lasts || (!r.moved && r.Now.Sub(r.status.MovedAt.Time) >= r.timeout)
}

func (r *run) order(n *resource.RolledNode, node *corev1.Node, alone bool) {
	reset(n, resource.NodeRebooting)
	n.Alone, n.Order, r.moved = alone, &resource.Order{
		ID: rand.Text(), Roll: r.roll.Name, NodeUID: node.UID, BootID: node.Status.NodeInfo.BootID, GivenAt: metav1.NewTime(r.Now), ExpiresAt: metav1.NewTime(r.Now.Add(orderLife)),
		WaitSeconds: int64(r.timeout / time.Second), Accept: strings.Join(r.Accept, ","),
	}, true
}
