// Package findings points out what will go wrong when a pod stops. Each rule has a
// file of its own, and fixtures in cmd/winddown/testdata/findings, which "winddown plan" reads.
//
// It touches nothing.
package findings

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/ordering"
)

type rule struct {
	api.Rule
	check func(subject) []finding
}

var rules = []rule{
	preStopExhaustsGrace,
	killedAtDeadline,
	zeroGrace,
	drainExceedsGrace,
	preStopCannotRun,
	preStopBinaryMissing,
	preStopVariableNotExpanded,
	preStopDoesNotWait,
	preStopOutlastsApp,
	sidecarStarved,
	sidecarPreStopStopsEarly,
	legacySidecar,
	signalIgnored,
	watchesLeftOpen,
	trafficRace,
	disruptionBudgetBlocks,
	graceCutByNode,
	staticPodPriority,
	handoverInvalid,
	stopOrderCycle,
}

// followsFrom lists, for a finding, the earlier ones whose remedy mends it too, if they
// are about the same container or about one that it waits for. Only those are reported.
var followsFrom = map[string][]string{
	killedAtDeadline.ID:   {preStopExhaustsGrace.ID, killedAtDeadline.ID},
	zeroGrace.ID:          {preStopExhaustsGrace.ID, killedAtDeadline.ID},
	sidecarStarved.ID:     {preStopExhaustsGrace.ID, killedAtDeadline.ID, zeroGrace.ID, sidecarStarved.ID},
	drainExceedsGrace.ID:  {preStopExhaustsGrace.ID, zeroGrace.ID},
	preStopDoesNotWait.ID: {preStopCannotRun.ID, preStopBinaryMissing.ID},
	preStopOutlastsApp.ID: {preStopExhaustsGrace.ID},
}

// restsOn lists, for a field, the findings that a kustomization's patch of it may mend. The file alone then cannot tell.
var restsOn = map[string][]string{
	manifest.Lifecycle: {
		trafficRace.ID, signalIgnored.ID, legacySidecar.ID, preStopExhaustsGrace.ID, preStopCannotRun.ID, preStopBinaryMissing.ID, preStopVariableNotExpanded.ID,
		preStopDoesNotWait.ID, preStopOutlastsApp.ID, sidecarPreStopStopsEarly.ID,
	},
	manifest.GracePeriod:           {preStopExhaustsGrace.ID, killedAtDeadline.ID, zeroGrace.ID, drainExceedsGrace.ID, sidecarStarved.ID},
	manifest.Command:               {signalIgnored.ID},
	manifest.ShareProcessNamespace: {signalIgnored.ID},
	manifest.Replicas:              {disruptionBudgetBlocks.ID},
}

// Rules describes what Check can find.
func Rules() []api.Rule {
	described := make([]api.Rule, len(rules))
	for i, r := range rules {
		described[i] = r.Rule
	}
	return described
}

// Setting is what the rules need to know besides the pods.
type Setting struct {
	// Kubelet applies to the kubelet's node shutdown.
	Kubelet kubelet.Config
	// Advice, if set, is the one config for the kubelet that all remedies give. Check
	// lengthens its periods as they need, so the remedies agree only from a second call on.
	Advice *kubelet.Config
	// Version is the kubelet's, and 0 for the latest.
	Version ordering.KubeletVersion
	// Settle is winddown's pause after a withdrawal. TrafficDelay is how long
	// traffic goes on arriving after one.
	Settle, TrafficDelay time.Duration
	// Budget is winddown's, and EnoughBudgetSeconds one that would cut nothing short.
	Budget              time.Duration
	EnoughBudgetSeconds func() int64
	// Hard means that the machine is gone when Budget ends.
	Hard bool
}

// subject is a pod with its best-case plan, so that no finding rests on an
// assumed duration.
type subject struct {
	Setting
	spec     *corev1.Pod
	template bool
	trigger  api.Trigger
	plan     api.Pod
	services serviceIndex
	// replicas is the most pods that its workload runs, or 0 if that is not known.
	replicas  int
	balancers balancers
	// blocked are the findings about the disruption budgets that select it first.
	blocked []finding
}

// since returns t as a time from the start of the pod's stop.
func (s subject) since(t *api.Seconds) api.Seconds { return *t - s.plan.StartAt }

// finding points to a field of a container, or with no container of the pod.
type finding struct {
	container, field string
	message, remedy  string
	// severity, if set, replaces the rule's.
	severity api.Severity
	// file and line, if set, point to another object than the pod.
	file string
	line int
}

// Check applies every rule. bestCase has the pods of set, in the same order.
func Check(set *manifest.Set, bestCase api.Document, setting Setting) []api.Finding {
	return check(rules, set, bestCase, setting)
}

// OfShutdown predicts a node's shutdown, with the findings that concern it as a whole.
func OfShutdown(pods []graph.Pod, policy graph.Policy) api.Document {
	return ofNode(pods, policy, graceCutByNode, stopOrderCycle)
}

// OfReboot is [OfShutdown], with the findings about containers that are killed.
func OfReboot(pods []graph.Pod, policy graph.Policy) api.Document {
	return ofNode(pods, policy, preStopExhaustsGrace, killedAtDeadline, drainExceedsGrace, sidecarStarved, signalIgnored, graceCutByNode, stopOrderCycle)
}

func ofNode(pods []graph.Pod, policy graph.Policy, rules ...rule) api.Document {
	set := &manifest.Set{}
	for _, pod := range pods {
		set.Pods = append(set.Pods, manifest.Pod{Pod: pod.Spec})
	}
	scenario := plan.Winddown(pods, policy)
	doc := scenario.Predict()
	enough := sync.OnceValue(func() int64 { return plan.SmallestBudget(pods, policy) })
	doc.Findings = check(rules, set, scenario.BestCase(), Setting{Budget: policy.Budget, Hard: policy.Hard, EnoughBudgetSeconds: enough})
	return doc
}

func check(rules []rule, set *manifest.Set, bestCase api.Document, setting Setting) []api.Finding {
	found, services, balancers, blocked := []api.Finding{}, indexServices(set), balancersOf(set), blockingBudgets(set)
	for i, pod := range set.Pods {
		s := subject{setting, pod.Pod, pod.Template, bestCase.Trigger, bestCase.Pods[i], services, pod.Replicas, balancers, blocked[i]}
		if len(s.plan.Containers) > 0 {
			found = append(found, s.apply(rules, pod)...)
		}
	}
	return found
}

func (s subject) apply(rules []rule, pod manifest.Pod) (found []api.Finding) {
	for _, r := range rules {
		if podspec.Ignores(pod.Annotations, r.ID) || slices.ContainsFunc(pod.Patched, func(field string) bool { return slices.Contains(restsOn[field], r.ID) }) {
			continue
		}
		for _, f := range r.check(s) {
			if s.hasCause(r.ID, f.container, found) {
				continue
			}
			found = append(found, api.Finding{
				ID: r.ID, Severity: cmp.Or(f.severity, r.Severity), Namespace: pod.Namespace, Pod: pod.Name, Container: f.container,
				File: cmp.Or(f.file, pod.File), Line: cmp.Or(f.line, pod.LineOf(f.container, f.field)), Message: f.message, Remedy: f.remedy,
			})
		}
	}
	return found
}

// hasCause reports whether a finding about container follows from one of found. An empty name stands for the whole pod.
func (s subject) hasCause(id, container string, found []api.Finding) bool {
	var awaited []string
	if i := slices.IndexFunc(s.plan.Containers, func(c api.Container) bool { return c.Name == container }); i >= 0 {
		awaited = s.plan.Containers[i].WaitsFor
	}
	return slices.ContainsFunc(found, func(f api.Finding) bool {
		return slices.Contains(followsFrom[id], f.ID) &&
			(container == "" || f.Container == "" || f.Container == container || slices.Contains(awaited, f.Container))
	})
}
