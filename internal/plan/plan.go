// Package plan predicts how pods stop under each trigger.
//
// It touches nothing.
package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/report/timeline"
	"github.com/winddown-dev/winddown/internal/shutdown/graph"
	"github.com/winddown-dev/winddown/ordering"
)

// Scenario is some pods and the way they are stopped.
type Scenario struct {
	trigger report.Trigger
	pods    []member
	// waves names the waves, and is nil if all pods stop at once.
	waves []string
	// simulate gets the containers of each pod, with their durations.
	simulate func(containers func(i int) ordering.Pod) graph.Course
	// nodes goes with pods, and budget is when winddown gives up, if it is what stops the node.
	nodes  []*graph.Node
	budget time.Duration
}

type member struct {
	spec       *corev1.Pod
	containers ordering.Pod
	wave       int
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

// Predict returns the plan, with the pods in the order they were given.
func (s Scenario) Predict() report.Document {
	doc := s.predict(expected)
	for i, p := range s.predict(worst).Pods {
		doc.Pods[i].WorstCaseSeconds = p.Seconds
	}
	return doc
}

// BestCase returns the plan in which whatever was assumed takes no time. What
// goes wrong even there rests on no assumption.
func (s Scenario) BestCase() report.Document { return s.predict(best) }

func (s Scenario) predict(view outlook) report.Document {
	course := s.simulate(func(i int) ordering.Pod { return s.pods[i].under(view) })
	doc := report.New(report.KindPlan, s.trigger)
	used := map[int]bool{}
	for i, m := range s.pods {
		p := s.entry(m, course.Pods[i].At, course.Pods[i].Events)
		if s.nodes != nil {
			n := s.nodes[i]
			p.WaitsFor, p.AfterVolumes, p.DeadlineSeconds = graph.Names(n.After), n.AfterVolumes, report.SecondsOf(course.Pods[i].Deadline)
			if p.LastOf = n.Move.Last(); n.Move.Eviction == graph.EvictFirst {
				p.Replace = podspec.ReplaceFirst
			} else if len(p.LastOf) > 0 {
				p.WhyNotFirst = n.Move.WhyNotFirst
			}
			if n.Move.Eviction != graph.NoEviction && n.Move.Budget != graph.UnknownBudget {
				p.DisruptionBudget = n.Move.Budget
			}
			p.Cycle = graph.Names(n.Cycle[:min(len(n.Cycle), longestCycle)])
		}
		doc.Pods, doc.Seconds, used[m.wave] = append(doc.Pods, p), max(doc.Seconds, p.Seconds), true
	}
	for i, name := range s.waves {
		if span := course.Waves[i]; used[i] {
			doc.Waves = append(doc.Waves, report.Wave{Wave: i, Name: name, Start: report.SecondsOf(span.Start), End: report.SecondsOf(span.End)})
		}
	}
	return doc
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

func (s Scenario) entry(m member, start time.Duration, events []ordering.Event) report.Pod {
	p := timeline.New(m.spec, m.containers)
	p.Wave, p.StartAt, p.Seconds = m.wave, report.SecondsOf(start), report.SecondsOf(start)
	for _, e := range events {
		if e.Kind == ordering.HookEnded {
			e.Error = podspec.HookObstacle(m.spec, podspec.Container(m.spec, e.Container))
		}
		timeline.Record(&p, start, e)
	}
	p = timeline.Snapshot(p)
	for i := range p.Containers {
		c := &p.Containers[i]
		c.Assumed = m.assumed(c.Name)
		if budget := report.SecondsOf(s.budget); budget > 0 && *c.EndAt > budget {
			c.Why = strings.TrimPrefix(c.Why+"; but the budget ends at "+budget.String()+", when winddown leaves it to the system", "; but ")
		}
	}
	return p
}
