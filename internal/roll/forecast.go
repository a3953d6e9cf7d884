package roll

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy"
)

const (
	// handshakeTime is for the order and the request, and for replacements to settle.
	handshakeTime = 4 * time.Second
	// guessedOperator is how long an operator is taken to need.
	guessedOperator = 30 * time.Second
	// mostRefusals bounds the verdicts that a forecast spends on nodes that then cannot go. A large
	// roll may therefore leave a place empty until the next change, and so errs on the long side.
	mostRefusals = 4000
)

// forecast plays a roll through, from one change to the next.
type forecast struct {
	rules
	snapshot  check.Snapshot
	shutdowns map[string]*resource.NodeShutdown
	plan      api.RollPlan
	usual     time.Duration

	at time.Duration
	// pending has the nodes that have not been tried yet, and waiting those that have. The doubtful ones are
	// tried again only when no other is under way. out names the nodes that are away without the roll.
	pending, waiting, doubtful []*corev1.Node
	out                        []string
	flights                    []*flight
	// refusals is how many it may still spend, and refusalsEach how many each change adds.
	refusals, refusalsEach float64
	// hurried means that it has left a place empty for want of those.
	hurried bool
	// withWork and withOperator name the nodes whose turn takes a time that nothing shows.
	withWork, withOperator []string
}

// flight is a node that is under way.
type flight struct {
	node *corev1.Node
	// verdict is nil once its pods have been replaced.
	verdict           *policy.Verdict
	replacedAt, endAt time.Duration
	round             int
	alone             bool
}

func (f *flight) nextChange() time.Duration {
	if f.verdict != nil {
		return f.replacedAt
	}
	return f.endAt
}

// Forecast says how a roll would go if it began now, and every node came back. shutdowns has them by node.
func Forecast(snapshot check.Snapshot, shutdowns map[string]*resource.NodeShutdown, terms Terms) (api.RollPlan, error) {
	matching, err := terms.Load(snapshot)
	if err = cmp.Or(err, terms.Verify(snapshot.Nodes())); err != nil {
		return api.RollPlan{}, err
	}
	now := time.Now()
	f := &forecast{rules: rules{Terms: terms, now: now, view: check.NewView(snapshot, now), published: check.Published{}}, snapshot: snapshot, shutdowns: shutdowns, plan: api.RollPlan{
		APIVersion: api.APIVersion, Kind: api.KindRollPlan, AsInstalled: terms.AsInstalled, Limit: LimitOf(terms.limit, len(matching)),
		Rounds: [][]string{}, Nodes: []api.PlannedNode{}, Skipped: []api.SkippedNode{}, Guesses: []string{},
	}}
	for _, node := range snapshot.Nodes() {
		if s := shutdowns[node.Name]; s != nil && s.IsLost() {
			f.out = append(f.out, node.Name)
		}
	}
	f.noController = !terms.AsInstalled && !check.HasController(snapshot)
	var known int
	f.usual, known = usualBoot(shutdowns)
	f.pending = inOrder(terms.wanted(matching, now), snapshot.PodsOn)
	f.refusals, f.refusalsEach = float64(f.plan.Limit), mostRefusals/float64(2*max(1, len(f.pending))) // each node makes two changes
	for f.depart(); len(f.flights) > 0 && snapshot.Err() == nil; f.depart() {
		f.pass()
	}
	if f.plan.Seconds = api.SecondsOf(f.at); terms.window != nil && len(f.plan.Nodes) > 0 {
		f.plan.StartsAt, f.plan.Windows = terms.window.spread(now, f.plan.Nodes[len(f.plan.Nodes)-1].StartAt.Duration())
	}
	f.ownUp(known)
	return f.plan, snapshot.Err()
}

// depart has as many nodes begin as may. If none is under way and none can, the rest are skipped.
func (f *forecast) depart() {
	if len(f.flights) == 0 {
		f.departFirst()
	}
	spared := min(f.refusals/2+1, float64(len(f.pending)))
	f.tryEach(&f.waiting, f.refusals-spared) // first, as they have the longer chains
	f.tryEach(&f.pending, f.refusals)
	if f.hasRoom() && len(f.pending) > 0 && f.refusals <= 0 {
		f.hurried = true
	}
}

// tryEach goes through queue until so many nodes have been refused. Those join the end of f.waiting.
func (f *forecast) tryEach(queue *[]*corev1.Node, refusals float64) {
	for tries := len(*queue); tries > 0 && refusals > 0 && f.hasRoom(); tries-- {
		node := (*queue)[0]
		*queue = (*queue)[1:]
		if f.keepsApart(node) {
			f.waiting = append(f.waiting, node)
			continue
		}
		switch v, o := f.judge(node); {
		case o.message == "":
			f.begin(node, v)
			f.refusals, refusals = f.refusals+1, refusals+1 // a search that finds nodes is worth going on with
		case o.lasts:
			f.doubtful = append(f.doubtful, node)
		default:
			f.waiting, f.refusals, refusals = append(f.waiting, node), f.refusals-1, refusals-1
		}
	}
}

func (f *forecast) hasRoom() bool { return !f.isShut(len(f.out)+len(f.flights), f.plan.Limit) }

// departFirst takes what a node waits for in the real cluster, such as a pod that is starting, to pass.
func (f *forecast) departFirst() {
	f.waiting, f.doubtful = append(f.waiting, f.doubtful...), nil
	var unsafe []api.SkippedNode
	gone := map[*corev1.Node]bool{}
	isGone := func(node *corev1.Node) bool { return gone[node] }
	for _, node := range f.firstToTry(slices.Concat(f.waiting, f.pending)) {
		v, o := (*policy.Verdict)(nil), overLimit(f.out, f.plan.Limit)
		if f.hasRoom() {
			v, o = f.judge(node)
		}
		if gone[node] = v != nil || o.lasts; v != nil {
			f.begin(node, v)
			break
		} else if o.lasts {
			f.plan.Skipped = append(f.plan.Skipped, api.SkippedNode{Name: node.Name, Findings: o.findings})
		} else {
			unsafe = append(unsafe, api.SkippedNode{Name: node.Name, Findings: o.findings})
		}
	}
	if f.waiting, f.pending = slices.DeleteFunc(f.waiting, isGone), slices.DeleteFunc(f.pending, isGone); len(f.flights) == 0 && len(unsafe) > 0 {
		f.plan.Skipped, f.waiting, f.pending, f.at = append(f.plan.Skipped, unsafe...), nil, nil, f.at+f.timeout
		f.guess("The roll is taken to wait %s in vain for the %d node(s) that may yet become safe.", f.timeout, len(unsafe))
	}
}

func (f *forecast) begin(node *corev1.Node, v *policy.Verdict) {
	boot, guessed := f.usual, true
	if s := f.shutdowns[node.Name]; s != nil && s.Status.BootSeconds > 0 {
		boot, guessed = podspec.Seconds(s.Status.BootSeconds), false
	}
	downAt := f.at + handshakeTime + v.Check.Seconds.Duration()
	if slices.ContainsFunc(v.Pods, func(p *policy.Pod) bool { return p.Guarded }) {
		downAt, f.withOperator = downAt+guessedOperator, append(f.withOperator, node.Name)
	}
	if len(v.Unfinished) > 0 {
		f.withWork = append(f.withWork, node.Name)
	}
	replacedAt := downAt + v.Startup(api.Moves)
	fl := &flight{node: node, verdict: v, replacedAt: replacedAt, endAt: max(replacedAt, downAt+boot), round: len(f.plan.Rounds), alone: f.grant(node, v)}
	// A round lasts until the first of its nodes is back.
	if fl.round == 0 || len(f.plan.Rounds[fl.round-1]) > f.inRound(fl.round) {
		fl.round, f.plan.Rounds = fl.round+1, append(f.plan.Rounds, nil)
	}
	f.flights, f.plan.Rounds[fl.round-1] = append(f.flights, fl), append(f.plan.Rounds[fl.round-1], node.Name)
	f.plan.Nodes = append(f.plan.Nodes, api.PlannedNode{
		Name: node.Name, Round: fl.round, StartAt: api.SecondsOf(f.at), DownAt: api.SecondsOf(downAt), EndAt: api.SecondsOf(fl.endAt), BootGuessed: guessed,
	})
}

func (f *forecast) inRound(round int) (count int) {
	for _, fl := range f.flights {
		if fl.round == round {
			count++
		}
	}
	return count
}

// pass moves on to the next change.
func (f *forecast) pass() {
	f.at = slices.MinFunc(f.flights, func(a, b *flight) int { return cmp.Compare(a.nextChange(), b.nextChange()) }).nextChange()
	flights := f.flights
	f.flights, f.rebooting, f.alone, f.controlPlane = nil, 0, false, false
	for _, fl := range flights {
		if fl.verdict != nil && fl.replacedAt <= f.at {
			f.view.Replaced(fl.verdict)
			fl.verdict, f.refusals = nil, f.refusals+f.refusalsEach
		}
		if fl.endAt <= f.at {
			f.view.Returned(fl.node.Name)
			f.proven, f.refusals = true, f.refusals+f.refusalsEach
		} else {
			f.flights = append(f.flights, fl)
			f.count(fl.node, fl.alone)
		}
	}
}

func (f *forecast) guess(format string, args ...any) {
	f.plan.Guesses = append(f.plan.Guesses, fmt.Sprintf(format, args...))
}

// ownUp takes how many nodes have shown their boot time.
func (f *forecast) ownUp(known int) {
	guessed := len(slices.DeleteFunc(slices.Clone(f.plan.Nodes), func(n api.PlannedNode) bool { return !n.BootGuessed }))
	if guessed > 0 && known == 0 {
		f.guess("No earlier reboot has shown a boot time, so each is guessed to be %s.", f.usual)
	} else if guessed > 0 {
		f.guess("No earlier reboot has shown the boot time of %d node(s), so it is guessed to be %s, the median of the others.", guessed, f.usual)
	}
	if f.hurried {
		f.guess("To be quick, the forecast has not tried every node for every free place. The roll does, and so may end sooner.")
	}
	if len(f.withOperator) > 0 {
		f.guess("Operators are guessed to take %s on node %s.", guessedOperator, api.Some(f.withOperator))
	}
	if len(f.withWork) > 0 {
		f.guess("The work that runs to an end on node %s is guessed to have finished in time. Each of them waits for it for up to %s.", api.Some(f.withWork), f.timeout)
	}
}
