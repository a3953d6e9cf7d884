// Package podstop stops one pod: over CRI with a [Stopper], or through a live kubelet
// with an [Evictor]. Neither needs a node's shutdown around it.
//
// It touches that pod's containers and sandbox, its object in the API server, and the
// marks in the run directory.
package podstop

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// recordTimeout is how far the runtime's records may lag behind its containers.
// answerTimeout is how long it gets for a question that it can answer from memory.
const (
	recordTimeout = 2 * time.Minute
	answerTimeout = 2 * time.Second
)

// maxRounds bounds how often a stop goes back for containers that started late.
const maxRounds = 3

// Stopper stops pods that no kubelet will restart.
type Stopper struct {
	Containers
	Journal *journal.Journal
	Jobs    JobAPI
	// List returns the node's pods, for containers that start behind the stop's back.
	List func(context.Context) []inventory.Pod
	// Resumable means that the agent sees the stop through if this process dies. Hooks
	// are then marked too, and a signal's mark says when SIGKILL is due.
	Resumable bool
	// EndsAt is when a resumed stop has to be over, which a further trigger may bring forward.
	EndsAt time.Duration
	// Hard makes each pod's limit its [ordering.Pod.Cutoff].
	Hard bool
	// KubeletBackAt is the earliest time at which a kubelet may stop the pod as well.
	KubeletBackAt time.Duration
}

// Stop runs pod's hooks and stops its containers in order, with that
// [ordering.Pod.Limit]. It reports whether nothing of pod runs afterwards.
func (s *Stopper) Stop(ctx context.Context, pod inventory.Pod, limit time.Duration) bool {
	before, cutoffAt := s.Journal.Pod(pod.UID()), s.Journal.Now()+limit
	s.Journal.Write(journal.Reached{Pod: pod.UID(), State: api.Stopping, Limit: limit})
	if podspec.RunsToCompletion(pod.Spec) {
		pod = s.withoutFinished(ctx, pod)
	}
	graph := pod.Graph()
	if before.State == api.Stopping { // resumed, with the deadlines that it had
		graph.Elapsed, limit = max(graph.Elapsed, s.Journal.Now()-before.BegunAt), s.resumedLimit(before, limit)
	}

	var err error
	for range maxRounds {
		if graph.Limit = limit; s.Hard {
			graph.Limit, graph.Cutoff = 0, max(time.Second, cutoffAt-s.Journal.Now())
		}
		if err = s.run(ctx, pod, graph); err == nil {
			err = s.confirm(ctx, pod)
		}
		if !errors.Is(err, runtime.ErrRunning) {
			break
		}
		if now, ok := inventory.Find(s.List(ctx), pod.UID()); ok {
			pod, graph = now, now.Graph()
			s.Journal.Write(journal.Admitted{Pods: []api.Pod{timeline.New(pod.Spec, graph)}})
		}
	}
	if ctx.Err() != nil {
		return false
	}
	if slices.ContainsFunc(s.Journal.Pod(pod.UID()).Containers, func(c api.Container) bool { return c.EndAt == nil }) {
		s.RecordExits(ctx, pod)
	}
	s.SettleJob(ctx, pod)
	state := api.Stopped
	if err != nil {
		state = api.LeftRunning
		s.Journal.Step(pod.UID(), api.Stop, err, "")
	}
	s.Journal.Write(journal.Reached{Pod: pod.UID(), State: state})
	return err == nil
}

// resumedLimit is what is left of the limit that a stop began with, unless the budget
// has since come to end sooner. given stands in if the journal has none.
func (s *Stopper) resumedLimit(before journal.Pod, given time.Duration) time.Duration {
	now, limit := s.Journal.Now(), given
	if before.Limit > 0 {
		limit = max(1, before.BegunAt+before.Limit-now)
	}
	if now+limit > s.EndsAt {
		return min(limit, ordering.LimitWithin(s.EndsAt-now))
	}
	return limit
}

// run walks pod's graph once.
func (s *Stopper) run(ctx context.Context, pod inventory.Pod, graph ordering.Pod) error {
	c := podRuntime{Stopper: s, pod: pod, hookAges: map[string]time.Duration{}}
	for i, container := range graph.Containers {
		switch before := s.Journal.Container(pod.Running[container.Name].ID); {
		case before.HookOver:
			graph.Containers[i].HasHook = false
		case pod.Spec.DeletionTimestamp != nil:
			c.hookAges[container.Name] = graph.Elapsed
		case before.HookAt > 0:
			c.hookAges[container.Name] = s.Journal.Now() - before.HookAt
		}
	}
	if podspec.RunsToCompletion(pod.Spec) {
		defer s.watchJob(ctx, pod)()
	}
	origin := s.Journal.Now()
	return ordering.Run(ctx, graph, c, func(e ordering.Event) {
		kubelets := e.Kind == ordering.HookStarted && pod.Spec.DeletionTimestamp != nil
		s.Journal.WriteAt(origin, journal.ContainerStep{Pod: pod.UID(), Event: e, ContainerID: pod.Running[e.Container].ID, KubeletsHook: kubelets})
	})
}
