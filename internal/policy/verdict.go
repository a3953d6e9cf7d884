package policy

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// Verdict is the judgement of one node's shutdown.
type Verdict struct {
	Check api.NodeCheck
	Pods  []*Pod
	// Passing says what the shutdown would break only because of something that is under
	// way, such as another node's boot. It is empty if waiting would save nothing.
	Passing string
	// HasOnlyAPIServer means that no other node's shutdown can go on while this one is down.
	HasOnlyAPIServer bool
	// Unfinished names the pods that are left to finish. The verdict holds once they have.
	Unfinished []string

	returns   bool
	departure *schedule.Departure
}

// Pod is one of the node's, and the way that it leaves.
type Pod struct {
	graph.Pod
	Fate api.Fate
	// Surges means that its replacement is to be ready before anything is done to it.
	Surges bool
	// Drains means that it is evicted while the kubelet still runs.
	Drains   bool
	Operator podspec.Operator
	// Guarded means that its operator has to let it go, and MayBreakBudget that it is to be stopped even if that does not.
	Guarded, MayBreakBudget bool
	// UsesVolumes means that a storage system may be waiting for it to leave, and that it can be evicted.
	UsesVolumes bool
	// Awaits says what is still missing after its surge, and Stuck why that is not coming.
	Awaits, Stuck string
	// MayInterrupt means that an outage of its Services has been accepted.
	MayInterrupt bool
	// Accepted has the IDs of the findings that it has, and silences.
	Accepted []string

	// why says why it does not move, or why its replacement is not ready before it stops.
	why string
	// cramped means that more room on other nodes would change that.
	cramped bool
	// needsNode means that its replacement depends on an autoscaler.
	needsNode bool
	// awaited has the Services that are to have an endpoint again before the fence.
	awaited []string
	// noSurge says what rules a surge out, for a pod that may run twice.
	noSurge string
	// readyReplicas is only known for a pod that moves, in a shutdown that awaits work.
	readyReplicas int
	// startup is how long its replacement is expected to take, and patience how long it can wait for that.
	startup, patience time.Duration
}

// Decisions returns what the node's agent needs to carry the verdict out.
func (v *Verdict) Decisions() map[types.UID]resource.Decision {
	decisions := map[types.UID]resource.Decision{}
	for _, p := range v.Pods {
		d := resource.Decision{
			Workload: podspec.Workload(p.Spec), Fate: p.Fate, Ready: podspec.IsReady(p.Spec) && p.Spec.DeletionTimestamp == nil,
			ReadyReplicas: p.readyReplicas, NoMove: p.Move.NoMove, OneCopy: p.Move.OneCopy, NoReplacement: cmp.Or(p.Move.NoReplacement, p.Stuck),
			DisruptionBudget: p.Move.DisruptionBudget, BudgetIsSpent: p.Move.BudgetIsSpent, Accepted: p.Accepted,
			Drains: p.Drains, Group: p.group(), NeedsPeers: p.needsPeers(), SparedServices: p.roles(), AwaitedServices: p.awaited,
		}
		if p.Guarded {
			d.Operator = p.Operator.Name
		}
		decisions[p.Spec.UID] = d
	}
	return decisions
}

// outlook says whether an error goes away by itself.
type outlook int

const (
	lasting outlook = iota
	// mayPass is an error that can go away, though nothing shows that it is about to.
	mayPass
	passing
)

// trial is the work on one verdict.
type trial struct {
	*View
	Shutdown
	Verdict
	node *corev1.Node
	// lasting means that some error will not go away by itself.
	lasting bool
}

// Judge takes one of the snapshot's nodes. It leaves the view as it was.
func (view *View) Judge(node *corev1.Node, s Shutdown) *Verdict {
	if s.Presence == Absent {
		s.Policy.Replace = api.ReplaceAfter
	}
	if s.Presence != Whole && s.EvictEarly { // behind its fence, such a node can evict nothing
		s.Release, s.EvictEarly = false, false
	}
	t := &trial{View: view, Shutdown: s, node: node, Verdict: Verdict{
		Check: api.NodeCheck{Name: node.Name, Pods: []api.PodFate{}, Findings: []api.Finding{}}, returns: s.Returns, departure: view.scheduler.Without(node.Name),
	}}
	t.keepRoomForLeavers()
	for _, pod := range view.snapshot.Residents(node.Name) {
		if !podspec.IsFinished(pod) {
			t.Pods = append(t.Pods, t.decide(pod))
		}
	}
	demands := t.leaveToFinish(t.findGuarded(t.demands()))
	plan := t.plan()
	t.findOutages()
	t.findAPIServerOutage()
	t.findQuorumLoss()
	t.findExhaustedBudgets(demands)
	t.findInterruptedWork()
	t.findNewNodes()
	t.findAbsence()
	t.keepStatefulSetsApart()
	t.doubtUnreadiness()
	t.keepOperatorsApart()
	t.followSurges()
	t.countReplicas()
	t.conclude(plan)
	return &t.Verdict
}

// keepRoomForLeavers finds another place for the replacements that were to come to this node.
func (t *trial) keepRoomForLeavers() {
	if pod := t.departure.Rehouse(); pod != nil {
		t.await("The replacement of pod " + podspec.Key(pod) + ", which leaves node " + pod.Spec.NodeName + ", needs the room on this node.")
	}
}

// plan also finds out how long each pod can wait for its replacement.
func (t *trial) plan() api.Document {
	pods := make([]graph.Pod, len(t.Pods))
	for i, p := range t.Pods {
		pods[i] = p.Pod
	}
	plan, longestWait := t.predict(pods, t.Policy), time.Duration(0)
	for i, n := range graph.New(pods, t.Policy).Nodes {
		if p := t.Pods[i]; p.Move.AwaitsReplacement() && p.why == "" {
			p.startup, p.patience = startupOf(p.Spec), t.Wait+n.Slack(0, plan.Pods[i].DeadlineSeconds.Duration())
			if p.needsNode {
				p.startup += newNodeTime
			}
			longestWait = max(longestWait, min(p.startup, p.patience))
		}
	}
	t.Check.Seconds = plan.Seconds + api.SecondsOf(longestWait)
	return plan
}

func (t *trial) conclude(plan api.Document) {
	for _, f := range plan.Findings {
		if !t.accepts(f.ID) && !t.isGoneBy(f) && (t.Presence != Absent || f.ID != graph.GraceCutFinding) {
			t.Check.Findings, t.lasting = append(t.Check.Findings, f), t.lasting || f.Severity == api.Error
		}
	}
	if t.leavers[t.node.Name].down {
		t.Check.Findings = append(t.Check.Findings, shuttingDownFinding)
	}
	for i, p := range t.Pods {
		fate := api.PodFate{Namespace: p.Spec.Namespace, Name: p.Spec.Name, Fate: p.Fate, Why: p.why, Accepted: p.Accepted}
		for _, c := range plan.Pods[i].Containers {
			if c.Killed {
				fate.Killed = append(fate.Killed, c.Name)
			}
		}
		t.Check.Pods = append(t.Check.Pods, fate)
	}
	slices.SortStableFunc(t.Check.Findings, api.BySeverity)
	t.Check.Safe = len(t.Check.Errors()) == 0
	t.Check.MayPass = !t.Check.Safe && !t.lasting
}

// isGoneBy reports whether a finding about the stop behind the fence is of a pod that does not take part in that.
func (t *trial) isGoneBy(f api.Finding) bool {
	return slices.ContainsFunc(t.Pods, func(p *Pod) bool {
		return p.Spec.Name == f.Pod && p.Spec.Namespace == f.Namespace && (t.endsFirst(p) || (p.Drains && f.ID == graph.GraceCutFinding))
	})
}

// accepts reports whether a finding is no obstacle for any of the node's pods.
func (t *trial) accepts(id string) bool {
	return slices.Contains(t.Accept, id) || podspec.Ignores(t.node.Annotations, id)
}

func (t *trial) acceptsFor(p *Pod, id string) bool {
	return t.accepts(id) || podspec.Ignores(p.Spec.Annotations, id)
}

// add records an error about a pod, unless that is accepted. Without a pod it is about the node.
// What is accepted for a whole node is still waited out, if it is about to pass.
func (t *trial) add(rule api.Rule, p *Pod, o outlook, message, remedy string) {
	f := rule.Finding(message, remedy)
	if p != nil {
		f.Namespace, f.Pod = p.Spec.Namespace, p.Spec.Name
	}
	if o == passing && (p == nil || !podspec.Ignores(p.Spec.Annotations, rule.ID)) {
		t.await(f.Sentence())
	}
	if p != nil && t.acceptsFor(p, rule.ID) {
		p.Accepted = append(p.Accepted, rule.ID)
	} else if !t.accepts(rule.ID) {
		t.Check.Findings, t.lasting = append(t.Check.Findings, f), t.lasting || o == lasting
	}
}

// warn records a finding that is no obstacle, unless it is silenced. Without a pod it is about the node.
func (t *trial) warn(rule api.Rule, p *Pod, message, remedy string) {
	f, silenced := rule.Finding(message, remedy), t.accepts(rule.ID)
	if p != nil {
		f.Namespace, f.Pod, silenced = p.Spec.Namespace, p.Spec.Name, t.acceptsFor(p, rule.ID)
	}
	if !silenced {
		t.Check.Findings = append(t.Check.Findings, f)
	}
}

// await keeps the first reason for waiting.
func (t *trial) await(reason string) { t.Passing = cmp.Or(t.Passing, reason) }
