package graph

import (
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/ordering"
)

// Course is the predicted course of a shutdown. Times count from its trigger.
type Course struct {
	// Waves goes with the policy's waves, and Pods with the graph's nodes.
	Waves []Span
	Pods  []Stop
}

// Span is the course of one wave. A pod can outlast End, and the next wave then overlaps with it.
type Span struct{ Start, End time.Duration }

// Stop is the course of one pod. Its Events count from At.
type Stop struct {
	At, Deadline time.Duration
	Events       []ordering.Event
}

// Simulate predicts the shutdown within budget. containers gives the durations of the
// pod at that index of Nodes, so that one graph serves for a best case and a worst.
func (g *Graph) Simulate(budget time.Duration, containers func(i int) ordering.Pod) Course {
	budget = Policy{Budget: budget}.StopBudget()
	c := Course{Waves: make([]Span, len(g.waves)), Pods: make([]Stop, len(g.Nodes))}
	index, ends := map[*Node]int{}, map[*Node]time.Duration{}
	for i, n := range g.Nodes {
		index[n] = i
	}
	lastEnd := func(nodes []*Node) (last time.Duration) {
		for _, n := range nodes {
			last = max(last, ends[n])
		}
		return last
	}

	var start time.Duration
	for i, wave := range g.waves {
		waveDeadline := g.deadline(i, start, budget)
		for _, n := range wave {
			now, deadline := start, waveDeadline
			if n.providesVolumes {
				now = max(now, lastEnd(g.volumeUsers), lastEnd(n.Clients))
				deadline = deadlineAfterVolumes(now, deadline, budget)
			}
			now += n.Move.Drain // consent and a replacement take a time that is not known
			now = max(now, min(lastEnd(n.After), n.waitsUntil(now, deadline)))
			now += ordering.SettleWithin(deadline-now, n.Settle)

			pod := containers(index[n])
			if pod.Limit = g.policy.limitWithin(deadline - now); g.policy.Hard {
				pod.Limit, pod.Cutoff = 0, pod.Limit
			}
			if pod.Elapsed > 0 { // its grace period is running already
				pod.Elapsed += now
			}
			events := ordering.Simulate(pod)
			c.Pods[index[n]], ends[n] = Stop{now, deadline, events}, now+ordering.Length(events)
		}
		c.Waves[i] = Span{start, max(start, min(lastEnd(wave), waveDeadline))}
		start = c.Waves[i].End
	}
	return c
}

// Distinct gives each pod those containers, and then leaves out each that would stop just
// as another does. A search for a budget simulates many times, and such pods add nothing.
func (g *Graph) Distinct(containers func(*Node) ordering.Pod) *Graph {
	linked, seen, repeats := map[*Node]bool{}, map[string]bool{}, map[*Node]bool{}
	for _, n := range g.Nodes {
		for _, before := range n.After {
			linked[n], linked[before] = true, true
		}
	}
	for _, n := range g.Nodes {
		n.Containers = containers(n)
		for i := range n.Containers.Containers {
			n.Containers.Containers[i].Name = ""
		}
		if key := fmt.Sprint(n.Wave, n.Settle, n.Move.Drain, n.UsesVolumes, n.providesVolumes, n.Containers); !linked[n] {
			repeats[n], seen[key] = seen[key], true
		}
	}
	repeated := func(n *Node) bool { return repeats[n] }
	g.Nodes, g.volumeUsers = slices.DeleteFunc(g.Nodes, repeated), slices.DeleteFunc(g.volumeUsers, repeated)
	for i, wave := range g.waves {
		g.waves[i] = slices.DeleteFunc(wave, repeated)
	}
	return g
}
