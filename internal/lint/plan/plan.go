// Package plan predicts how pods stop under each trigger.
//
// It touches nothing.
package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
	"github.com/winddown-dev/winddown/ordering"
)

// Scenario is some pods and the way they are stopped.
type Scenario struct {
	trigger api.Trigger
	// waves names the waves, and is nil if all pods stop at once.
	waves []string
	pods  []member
	// simulate gets the containers of each pod, with their durations.
	simulate simulation
	// budget is when winddown gives up, if it is what stops the node.
	budget time.Duration
}

type simulation func(containers func(i int) ordering.Pod) graph.Course

type member struct {
	spec       *corev1.Pod
	containers ordering.Pod
	wave       int
	// place is set if winddown stops the node.
	place *graph.Node
	// hooks and exits go with the containers.
	hooks, exits []podspec.Estimate
}

func newMember(spec *corev1.Pod, containers ordering.Pod, wave int) member {
	m := member{spec: spec, containers: containers, wave: wave}
	for c := range podspec.Containers(spec) {
		var hook podspec.Estimate
		if containers.Containers[len(m.hooks)].HasHook {
			hook = podspec.HookLength(spec, c)
		}
		m.hooks, m.exits = append(m.hooks, hook), append(m.exits, podspec.ExitTime(spec, c))
	}
	return m
}

func (m member) assumed(container string) bool {
	i := slices.IndexFunc(m.containers.Containers, func(c ordering.Container) bool { return c.Name == container })
	return m.hooks[i].Assumed || m.exits[i].Assumed
}

// outlook settles the durations that a container leaves open.
type outlook func(hook, exit podspec.Estimate) (hookTakes, exitsAfter time.Duration)

func expected(hook, exit podspec.Estimate) (time.Duration, time.Duration) {
	return hook.Duration, exit.Duration
}

func best(hook, exit podspec.Estimate) (time.Duration, time.Duration) {
	return hook.AtLeast, exit.AtLeast
}

func worst(hook, _ podspec.Estimate) (time.Duration, time.Duration) {
	if hook.Assumed {
		return ordering.Never, ordering.Never
	}
	return hook.Duration, ordering.Never
}

// cautious lets whatever is not known take all the time it may.
func cautious(hook, exit podspec.Estimate) (time.Duration, time.Duration) {
	settle := func(e podspec.Estimate) time.Duration {
		if e.Assumed {
			return ordering.Never
		}
		return e.Duration
	}
	return settle(hook), settle(exit)
}

// Predict returns the plan, with the pods in the order they were given.
func (s Scenario) Predict() api.Document {
	course, earliest, latest, atWorst := s.course(expected), s.course(best), s.course(cautious), s.course(worst)
	return s.document(course, func(i int, p *api.Pod) {
		m := s.pods[i]
		markGuesses(p, m.times(earliest.Pods[i]), m.times(latest.Pods[i]))
		p.WorstCaseSeconds = api.SecondsOf(atWorst.Pods[i].At + ordering.Length(atWorst.Pods[i].Events))
	})
}

// markGuesses marks each time that differs between the extremes of what was assumed.
func markGuesses(p *api.Pod, earliest, latest api.Pod) {
	for i := range p.Containers {
		c, early, late := &p.Containers[i], earliest.Containers[i], latest.Containers[i]
		c.SignalAssumed, c.EndAssumed = *early.SignalAt != *late.SignalAt, *early.EndAt != *late.EndAt
		if c.PreStop != nil && early.PreStop != nil && late.PreStop != nil {
			c.PreStop.Assumed = c.Assumed && (*early.PreStop.End-early.PreStop.Start).String() != (*late.PreStop.End-late.PreStop.Start).String()
		}
	}
}

// BestCase returns the plan in which whatever was assumed takes no time. What
// goes wrong even there rests on no assumption.
func (s Scenario) BestCase() api.Document {
	return s.document(s.course(best), func(int, *api.Pod) {})
}

func (s Scenario) course(view outlook) graph.Course {
	return s.simulate(func(i int) ordering.Pod { return s.pods[i].under(view) })
}

// document lets amend add to each pod's times, before they are put into words.
func (s Scenario) document(course graph.Course, amend func(i int, p *api.Pod)) api.Document {
	doc := api.New(api.KindPlan, s.trigger)
	used := map[int]bool{}
	for i, m := range s.pods {
		p := m.times(course.Pods[i])
		amend(i, &p)
		if p = s.explain(p); m.place != nil {
			describePlace(&p, m.place, course.Pods[i].Deadline)
		}
		doc.Pods, doc.Seconds, used[m.wave] = append(doc.Pods, p), max(doc.Seconds, p.Seconds), true
	}
	for i, name := range s.waves {
		if span := course.Waves[i]; used[i] {
			doc.Waves = append(doc.Waves, api.Wave{Wave: i, Name: name, Start: api.SecondsOf(span.Start), End: api.SecondsOf(span.End)})
		}
	}
	return doc
}

func describePlace(p *api.Pod, n *graph.Node, deadline time.Duration) {
	p.WaitsFor, p.AfterVolumes, p.DeadlineSeconds = graph.Names(n.After), n.AfterVolumes, api.SecondsOf(deadline)
	if p.LastOf = n.Move.Last(); n.Move.Eviction == graph.EvictFirst {
		p.Replace = api.ReplaceFirst
	} else if len(p.LastOf) > 0 {
		p.WhyNotFirst = n.Move.WhyNotFirst
	}
	if n.Move.Eviction != graph.NoEviction && n.Move.DisruptionBudget != graph.UnknownBudget {
		p.DisruptionBudget = n.Move.DisruptionBudget
	}
	p.Cycle = graph.Names(n.Cycle[:min(len(n.Cycle), longestCycle)])
}

// longestCycle is how many pods of a cycle a plan names.
const longestCycle = 20

func (m member) under(view outlook) ordering.Pod {
	pod := m.containers
	pod.Containers = slices.Clone(pod.Containers)
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.HookTakes, c.ExitsAfter = view(m.hooks[i], m.exits[i])
	}
	return pod
}

func (m member) times(stop graph.Stop) api.Pod {
	p := timeline.New(m.spec, m.containers)
	p.Node, p.Wave, p.StartAt, p.Seconds = m.spec.Spec.NodeName, m.wave, api.SecondsOf(stop.At), api.SecondsOf(stop.At)
	for _, e := range stop.Events {
		if e.Kind == ordering.HookEnded {
			e.Error = podspec.HookObstacle(m.spec, podspec.Container(m.spec, e.Container))
		}
		timeline.Record(&p, stop.At, e)
	}
	for i, c := range p.Containers {
		p.Containers[i].Assumed = m.assumed(c.Name)
	}
	return p
}

func (s Scenario) explain(p api.Pod) api.Pod {
	p = timeline.Snapshot(p)
	for i := range p.Containers {
		c := &p.Containers[i]
		if budget := api.SecondsOf(s.budget); budget > 0 && *c.EndAt > budget {
			c.Why = strings.TrimPrefix(c.Why+"; but the budget ends at "+budget.String()+", when winddown leaves it to the system", "; but ")
		}
	}
	return p
}
