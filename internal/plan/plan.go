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
	"github.com/winddown-dev/winddown/ordering"
)

// Scenario is some pods and the way they are stopped.
type Scenario struct {
	trigger report.Trigger
	pods    []member
	// waves names the waves, and is nil if all pods stop at once.
	waves []string
	// simulate gets the graphs of each wave.
	simulate func(graphs [][]ordering.Pod) []ordering.Span
	// budget, if positive, is when whoever stops the pods gives up.
	budget time.Duration
}

type member struct {
	spec  *corev1.Pod
	graph ordering.Pod
	wave  int
	// hooks and exits go with the graph's containers.
	hooks, exits []podspec.Estimate
}

func newMember(spec *corev1.Pod, graph ordering.Pod, wave int) member {
	m := member{spec: spec, graph: graph, wave: wave}
	for c := range podspec.Containers(spec) {
		var hook podspec.Estimate
		if graph.Containers[len(m.hooks)].HasHook {
			hook = podspec.HookLength(spec, c)
		}
		m.hooks, m.exits = append(m.hooks, hook), append(m.exits, podspec.ExitTime(spec, c))
	}
	return m
}

func (m member) assumed(container string) bool {
	i := slices.IndexFunc(m.graph.Containers, func(c ordering.Container) bool { return c.Name == container })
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
	graphs := make([][]ordering.Pod, max(1, len(s.waves)))
	for _, m := range s.pods {
		graphs[m.wave] = append(graphs[m.wave], m.under(view))
	}
	spans := s.simulate(graphs)

	doc := report.New(report.KindPlan, s.trigger)
	for i, name := range s.waves {
		if len(graphs[i]) > 0 {
			doc.Waves = append(doc.Waves, report.Wave{Wave: i, Name: name, Start: report.SecondsOf(spans[i].Start), End: report.SecondsOf(spans[i].End)})
		}
	}
	next := make([]int, len(spans))
	for _, m := range s.pods {
		span := spans[m.wave]
		p := s.entry(m, span.StopAt, span.Pods[next[m.wave]])
		next[m.wave]++
		doc.Pods, doc.Seconds = append(doc.Pods, p), max(doc.Seconds, p.Seconds)
	}
	return doc
}

func (m member) under(view outlook) ordering.Pod {
	graph := m.graph
	graph.Containers = slices.Clone(graph.Containers)
	for i := range graph.Containers {
		c := &graph.Containers[i]
		c.HookTakes, c.ExitsAfter = view(m.hooks[i], m.exits[i])
	}
	return graph
}

func (s Scenario) entry(m member, start time.Duration, events []ordering.Event) report.Pod {
	p := timeline.New(m.spec, m.graph)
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
