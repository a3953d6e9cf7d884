// Package turns gives nodes their turns to shut down, and takes each through the stages.
// A [Scheduler] decides, with no I/O. A [Queue] keeps its decisions in the API server, so
// that the next leader goes on from there, and carries them out.
//
// It touches NodeShutdowns, the status of Rolls, the marks and the cordons of Nodes, and the
// pods of a Node that has its turn.
package turns

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy"
	"github.com/winddown-dev/winddown/internal/roll"
)

// passTime is how long a pass goes on judging nodes that wait. Those that it does not get to
// come first in the next one.
const passTime = 400 * time.Millisecond

// Snapshot is the cluster for one pass.
type Snapshot = roll.Snapshot

// Limits are the controller's flags.
type Limits struct {
	// MaxUnavailable is how many nodes may be out before "winddown reboot" has to wait.
	MaxUnavailable intstr.IntOrString
	// BootTimeout is how long a node keeps its turn while it is away.
	BootTimeout time.Duration
}

// Scheduler decides. What it remembers between passes only saves time.
type Scheduler struct {
	Limits
	NoSurges bool

	published check.Published
	judgedAt  map[string]time.Time
	director  roll.Director
	// movedAt is when a turn last moved on, and leadsSince when the first pass was.
	movedAt, leadsSince time.Time
}

// Turn is one node, as a pass leaves it.
type Turn struct {
	Node   *corev1.Node
	Record *resource.NodeShutdown
	// Surge and Evict have the pods on which that is to be done now.
	Surge, Evict []*corev1.Pod

	// request is nil if the node makes none.
	request *resource.Request
}

func (t *Turn) stage() api.Stage { return t.Record.Status.Stage }

// pass is one look at all nodes.
type pass struct {
	*Scheduler
	now      time.Time
	snapshot Snapshot
	view     *policy.View
	// limit is MaxUnavailable as a number, and out names the nodes that count against it.
	limit int
	out   []string
	// active names the nodes that need the API server for their turn, and server is the turn of the only one that runs it.
	active []string
	server *Turn
	// orders has those of rolls, by node. halts means that one of those nodes has failed in this pass.
	orders map[string]roll.Order
	halts  bool
}

// Pass returns each node that asks for something or has a record, with a new copy of that. It
// also returns the rolls, as they have moved on.
func (s *Scheduler) Pass(snapshot Snapshot, records map[string]*resource.NodeShutdown, rolls []*resource.Roll) ([]*Turn, []*resource.Roll) {
	if s.published == nil || len(s.published) > 1000 { // a node can publish whatever it likes
		s.published = check.Published{}
	}
	now, nodes := time.Now(), snapshot.Nodes()
	p := &pass{Scheduler: s, now: now, snapshot: snapshot, view: check.NewView(snapshot, now), limit: roll.LimitOf(s.MaxUnavailable, len(nodes)), orders: roll.Orders(rolls, now)}
	p.view.NoSurges, s.leadsSince = s.NoSurges, cmp.Or(s.leadsSince, now)

	var turns []*Turn
	for _, node := range nodes {
		if t := newTurn(node, records[node.Name], now); t != nil {
			p.follow(t)
			turns = append(turns, t)
		}
	}
	slices.SortFunc(turns, s.byPrecedence)
	for _, t := range turns {
		p.countIn(t)
	}
	judgedAt, began := map[string]time.Time{}, time.Time{}
	for _, t := range turns {
		if judgedAt[t.Node.Name] = s.judgedAt[t.Node.Name]; t.stage().HoldsTurn() || t.stage() == api.StageFailed {
			p.advance(t)
		} else if began = cmp.Or(began, time.Now()); (t.stage() == api.StageWaiting || t.wantsCheck()) && time.Since(began) < passTime {
			p.advance(t)
			judgedAt[t.Node.Name] = now
		}
	}
	s.judgedAt = judgedAt
	return p.advanceRolls(turns, rolls)
}

func newTurn(node *corev1.Node, record *resource.NodeShutdown, now time.Time) *Turn {
	t := &Turn{Node: node}
	var request resource.Request
	if text := node.Annotations[api.RequestAnnotation]; len(text) <= longestRequest && json.Unmarshal([]byte(text), &request) == nil && request.ID != "" {
		t.request = &request
	}
	switch {
	case record != nil:
		t.Record = new(*record) // no step changes what it points to
	case t.request != nil || node.Annotations[api.CheckAnnotation] != "" || hasMarks(node):
		t.Record = newRecord(node, now)
	default:
		return nil
	}
	return t
}

func newRecord(node *corev1.Node, now time.Time) *resource.NodeShutdown {
	return &resource.NodeShutdown{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}},
		Status:     resource.Status{Stage: api.StageIdle, Since: metav1.NewTime(now)},
	}
}

// longestRequest is far more than an agent writes.
const longestRequest = 4 << 10

// byPrecedence puts first the nodes that are past calling off, and then the other holders
// in the order of their turns. Each is judged as if only those before it were down, so no
// two wait for each other.
func (s *Scheduler) byPrecedence(a, b *Turn) int {
	rank := func(t *Turn) (int, time.Time) {
		switch {
		case t.stage() == api.StagePreparing:
			return 1, timeOf(t.Record.Status.GrantedAt)
		case t.stage().HoldsTurn():
			return 0, timeOf(t.Record.Status.GrantedAt)
		default:
			return 2, s.judgedAt[t.Node.Name]
		}
	}
	rankA, atA := rank(a)
	rankB, atB := rank(b)
	return cmp.Or(rankA-rankB, atA.Compare(atB), timeOf(a.Record.Status.AskedAt).Compare(timeOf(b.Record.Status.AskedAt)), cmp.Compare(a.Node.Name, b.Node.Name))
}

func timeOf(t *metav1.MicroTime) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

// countIn tells the view what is known of a node before any is judged. One that waits to
// power off will go whatever happens, so no replacement is to be sent there.
func (p *pass) countIn(t *Turn) {
	name, spec := t.Node.Name, t.Record.Spec
	if t.stage().HoldsTurn() || (t.stage() == api.StageWaiting && !spec.Returns && !spec.Refusable) {
		p.view.Leaves(name, spec.Returns || t.stage() == api.StageRecovering)
	}
	if t.stage().HoldsTurn() && t.stage() != api.StagePreparing {
		p.view.Down(name)
		p.view.Occupy(name, t.Record.Status.Pods)
	}
	if t.stage().HoldsTurn() || t.Record.IsLost() {
		p.out = append(p.out, name)
	}
}

// judge returns the verdict on the shutdown that t asks for.
func (p *pass) judge(t *Turn) (*policy.Verdict, error) {
	shutdown, err := p.published.PlainReboot(t.Node)
	if err != nil {
		return nil, err
	}
	spec := t.Record.Spec
	shutdown.Returns, shutdown.Wait, shutdown.Accept = spec.Returns, t.wait(), strings.Split(spec.Accept, ",")
	shutdown.AwaitsWork = spec.Refusable && !p.isLastCall(t)
	return p.view.Judge(t.Node, shutdown), p.snapshot.TakeErr()
}

func (t *Turn) wait() time.Duration { return podspec.Seconds(t.Record.Spec.WaitSeconds) }

func (t *Turn) wantsCheck() bool {
	id := t.Node.Annotations[api.CheckAnnotation]
	return id != "" && id != t.Record.Status.CheckID && len(id) <= longestRequest
}

// answerCheck judges a plain reboot. The decisions go with it unless a shutdown has its own.
func (p *pass) answerCheck(t *Turn) {
	status := &t.Record.Status
	status.CheckID, status.CheckError = t.Node.Annotations[api.CheckAnnotation], ""
	reboot, err := p.published.PlainReboot(t.Node)
	if why := nodespec.WhyUnprotected(t.Node, p.now); why != "" && !strings.HasSuffix(status.CheckID, api.CheckOfCommand) {
		reboot.Presence, reboot.WhyAbsent = policy.Absent, why
	}
	var v *policy.Verdict
	if err == nil {
		v, err = p.view.Judge(t.Node, reboot), p.snapshot.TakeErr()
	}
	if err != nil {
		status.Check, status.CheckError = nil, err.Error()
	} else if status.Check = &v.Check; t.stage() == api.StageIdle {
		status.Pods = v.Decisions()
	}
}
