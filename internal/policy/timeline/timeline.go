// Package timeline turns a pod's events, simulated or real, into its entry in a plan
// or report.
//
// It touches nothing.
package timeline

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/ordering"
)

// New returns the entry of a pod whose stop has not begun.
func New(pod *corev1.Pod, graph ordering.Pod) api.Pod {
	p := api.Pod{
		Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID),
		GracePeriodSeconds: int64(graph.Grace / time.Second),
		Containers:         []api.Container{},
	}
	for _, c := range graph.Containers {
		if !c.Stopped {
			p.Containers = append(p.Containers, api.Container{Name: c.Name, Role: string(c.Role)})
		}
	}
	return p
}

// Awaiting turns a pod's entry in a plan into its entry in a report, with the
// times moved to Planned, and put off by delay.
func Awaiting(planned api.Pod, delay api.Seconds) api.Pod {
	p := planned
	p.State, p.StartAt, p.Seconds = api.Pending, 0, 0
	p.Containers = make([]api.Container, len(planned.Containers))
	for i, c := range planned.Containers {
		p.Containers[i] = api.Container{Name: c.Name, Role: c.Role, Assumed: c.Assumed, Learned: c.Learned, Planned: later(c.Times, delay)}
	}
	return p
}

func later(t api.Times, delay api.Seconds) *api.Times {
	moments := []**api.Seconds{&t.SignalAt, &t.EndAt, &t.KillAt}
	if t.PreStop != nil {
		t.PreStop = new(*t.PreStop)
		t.PreStop.Start, moments = t.PreStop.Start+delay, append(moments, &t.PreStop.End)
	}
	for _, moment := range moments {
		if *moment != nil {
			*moment = new(api.SecondsOf((**moment + delay).Duration()))
		}
	}
	return &t
}

// Record adds an event of a driver that started at start. A stop that is
// resumed repeats steps, and then the first time stands.
//
// It writes through no pointer in p, so Snapshot need not copy what they point to.
func Record(p *api.Pod, start time.Duration, e ordering.Event) {
	i := slices.IndexFunc(p.Containers, func(c api.Container) bool { return c.Name == e.Container })
	if i < 0 {
		return
	}
	c, at := &p.Containers[i], api.SecondsOf(start+e.At)
	p.Seconds = max(p.Seconds, at)
	switch {
	case e.Kind == ordering.HookStarted && c.PreStop == nil:
		c.PreStop = &api.Hook{Start: at}
	case e.Kind == ordering.HookEnded && c.PreStop != nil && c.PreStop.End == nil:
		c.PreStop = &api.Hook{Start: c.PreStop.Start, End: &at, Abandoned: e.Abandoned, Error: e.Error, ByKubelet: c.PreStop.ByKubelet}
	case e.Kind == ordering.Waiting && c.WaitsFor == nil:
		c.WaitsFor = e.For
	case e.Kind == ordering.Signalled && (c.SignalAt == nil || e.Early):
		c.SignalAt, c.KillAt, c.Early = cmp.Or(c.SignalAt, &at), new(api.SecondsOf(start+e.At+e.Timeout)), e.Early
	case e.Kind == ordering.StopFailed:
		c.Error = e.Error
	case e.Kind == ordering.Ended:
		c.EndAt, c.Killed, c.Error = &at, e.Killed, ""
		if c.PreStop != nil && c.PreStop.End == nil {
			c.PreStop = &api.Hook{Start: c.PreStop.Start, End: &at, ByKubelet: c.PreStop.ByKubelet}
		}
		if p.State != "" {
			c.ExitCode = &e.ExitCode
		}
	}
}

// Snapshot returns a copy of p that later events leave alone, with each
// container's Why filled in.
func Snapshot(p api.Pod) api.Pod {
	p.Containers, p.Steps = slices.Clone(p.Containers), slices.Clone(p.Steps)
	ends := map[string]*api.Seconds{}
	for _, c := range p.Containers {
		ends[c.Name] = c.EndAt
	}
	for i, c := range p.Containers {
		p.Containers[i].Why = explain(p, c, ends)
	}
	return p
}
