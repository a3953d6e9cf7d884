package check

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// reboot is that of one node.
type reboot struct {
	*checker
	Settings
	node      *corev1.Node
	departure *schedule.Departure
	pods      []*pod
	verdict   api.NodeCheck
	// lasting means that some error will not go away by itself.
	lasting bool
}

// pod is one of the node's.
type pod struct {
	graph.Pod
	fate api.Fate
	// why says why it does not move, or why its replacement is not ready before it stops.
	why string
	// startup is how long its replacement is expected to take, and patience how long it can wait for that.
	startup, patience time.Duration
	// accepted has the IDs of the findings that it has, and silences.
	accepted []string
}

func (c *checker) check(ctx context.Context, node *corev1.Node) api.NodeCheck {
	r := &reboot{checker: c, Settings: c.settingsOf(node), node: node, departure: c.scheduler.Without(node.Name)}
	r.verdict = api.NodeCheck{Name: node.Name, Pods: []api.PodFate{}, Findings: []api.Finding{}}
	r.Policy.Budget += c.query.MoreTime
	r.readPods(ctx)
	if c.err != nil {
		return r.verdict
	}
	plan := r.plan()
	r.findOutages(ctx)
	r.findAPIServerOutage(ctx)
	r.findQuorumLoss(ctx)
	r.findExhaustedBudgets(ctx)
	r.findLostPods()
	for _, f := range plan.Findings {
		r.verdict.Findings, r.lasting = append(r.verdict.Findings, f), r.lasting || f.Severity == api.Error
	}
	if !r.Enforce {
		r.verdict.Findings = append(r.verdict.Findings, notEnforcingFinding)
	}
	if r.leaving[node.Name] {
		r.verdict.Findings = append(r.verdict.Findings, shuttingDownFinding)
	}
	for i, p := range r.pods {
		r.verdict.Pods[i].Accepted = p.accepted
	}
	slices.SortStableFunc(r.verdict.Findings, func(a, b api.Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	r.verdict.Safe = len(r.verdict.Errors()) == 0
	r.verdict.MayPass = !r.verdict.Safe && !r.lasting
	return r.verdict
}

// readPods decides for each how it leaves, and then where it goes.
func (r *reboot) readPods(ctx context.Context) {
	list, err := r.PodsOn(ctx, r.node.Name)
	r.note(err)
	for i := range list {
		if podspec.IsFinished(&list[i]) || r.err != nil {
			continue
		}
		spec, _ := r.Learned(&list[i])
		around := r.namespace(ctx, spec.Namespace).Around(spec, spec.UID)
		around.Held = podspec.WhyHeld(spec, func(claim string) (bool, error) {
			volume, err := r.VolumeOf(ctx, spec.Namespace, claim)
			r.note(err)
			return kube.IsLocal(volume), nil
		})
		var next kube.Replacement
		if podspec.Owner(spec) == "ReplicaSet" {
			next, err = r.ReplacementOf(ctx, spec)
			r.note(err)
		}
		if around.OneCopy = next.OneCopy; r.takers == one(kube.TakesPods(r.node)) {
			around.NoMove = graph.NoRoom
		}
		p := &pod{Pod: graph.Pod{
			Spec: spec, Containers: podspec.StrictGraph(spec), Serves: len(around.Services) > 0 || podspec.HasHostPort(spec), Move: graph.Decide(spec, around, r.Policy),
		}}
		p.fate, p.why = r.fateOf(ctx, p, next)
		r.pods = append(r.pods, p)
	}
}

// plan walks the shutdown's graph, which tells who is killed and how long each pod can wait.
func (r *reboot) plan() api.Document {
	pods := make([]graph.Pod, len(r.pods))
	for i, p := range r.pods {
		pods[i] = p.Pod
	}
	plan, longestWait := findings.OfReboot(pods, r.Policy), time.Duration(0)
	for i, n := range graph.New(pods, r.Policy).Nodes {
		p, planned := r.pods[i], plan.Pods[i]
		if p.Move.Eviction == graph.EvictFirst && p.why == "" && len(p.Move.Last()) > 0 {
			p.startup, p.patience = startupOf(p.Spec), n.Slack(0, planned.DeadlineSeconds.Duration())
			longestWait = max(longestWait, min(p.startup, p.patience))
		}
		fate := api.PodFate{Namespace: p.Spec.Namespace, Name: p.Spec.Name, Fate: p.fate, Why: p.why}
		for _, c := range planned.Containers {
			if c.Killed {
				fate.Killed = append(fate.Killed, c.Name)
			}
		}
		r.verdict.Pods = append(r.verdict.Pods, fate)
	}
	r.verdict.Seconds = plan.Seconds + api.SecondsOf(longestWait)
	return plan
}

// add records a finding about a pod, unless that pod silences it. Without a pod it is about the node.
func (r *reboot) add(rule api.Rule, p *pod, mayPass bool, message, remedy string) {
	f := rule.Finding(message, remedy)
	switch {
	case p == nil:
	case podspec.Ignores(p.Spec.Annotations, rule.ID):
		p.accepted = append(p.accepted, rule.ID)
		return
	default:
		f.Namespace, f.Pod = p.Spec.Namespace, p.Spec.Name
	}
	r.verdict.Findings, r.lasting = append(r.verdict.Findings, f), r.lasting || !mayPass
}
