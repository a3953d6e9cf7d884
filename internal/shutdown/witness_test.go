package shutdown

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/invariants"
)

// witness is what a world remembers across the agent's lives, for the checker. The
// world's lock guards it.
type witness struct {
	started                 []*corev1.Pod
	fenced, woken, cordoned bool
	lifts                   []time.Time
	// By pod: when its stop first began, and the least limit that it was given.
	startAt   map[string]time.Time
	limitAt   map[string]time.Time
	stopped   map[string]bool
	succeeded map[string]bool
	failed    map[string]bool
	vouched   map[string][]time.Duration
	stuck     map[string]bool
	// deletedAt has deletions that came mid-run, and that the agent may have lost track of.
	deletedAt map[string]time.Time
	// unlucky has, by pod, the containers whose signal was marked, and cut off.
	unlucky map[string][]string
	// signalling has the event that announced each container's signal, by its ID.
	signalling map[string]journal.ContainerStep
	// The last shutdown.
	began, over time.Time
	budget      time.Duration
	hard        bool
	// lag is the time that faults may have cost. If it is 0, lateness is not judged.
	lag time.Duration
	// waitedAgain is how long shutdowns waited for their turn after a pod's stop had begun.
	waitedAgain time.Duration
}

func newWitness() witness {
	return witness{
		startAt: map[string]time.Time{}, limitAt: map[string]time.Time{}, vouched: map[string][]time.Duration{},
		stopped: map[string]bool{}, failed: map[string]bool{}, succeeded: map[string]bool{}, stuck: map[string]bool{}, deletedAt: map[string]time.Time{},
		unlucky: map[string][]string{}, signalling: map[string]journal.ContainerStep{},
	}
}

func (w *world) saw(event journal.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	switch e := event.(type) {
	case journal.Begun:
		w.began, w.over, w.budget = now, now, e.Begin.Budget
		w.hard = e.Begin.Hard
	case journal.Extended:
		w.budget += e.By
	case journal.Prepared:
		if len(w.startAt) > 0 {
			w.waitedAgain += now.Sub(w.began)
		}
	case journal.Joined:
		w.hard = w.hard || e.Trigger.Hard
	case journal.Concluded:
		// An agent that is back only after the budget has a second more.
		w.over, w.budget = now, max(w.budget, w.life.born.Sub(w.began)+time.Second)
	case journal.ContainerStep:
		if e.Event.Kind == ordering.Signalled {
			w.signalling[e.ContainerID] = e
		}
	case journal.Reached:
		w.stopped[e.Pod] = w.stopped[e.Pod] || e.State == api.Stopped
		if e.State == api.Stopping && w.startAt[e.Pod].IsZero() {
			w.startAt[e.Pod] = now
		}
		if at := w.limitAt[e.Pod]; e.Limit > 0 && (at.IsZero() || now.Add(e.Limit).Before(at)) {
			w.limitAt[e.Pod] = now.Add(e.Limit)
		}
	}
}

func (w *world) vouch(pods ...string) {
	for _, pod := range pods {
		w.vouched[pod] = append(w.vouched[pod], time.Since(w.t0))
	}
}

// cutOff notes that a container will not get a signal that has been marked.
func (w *world) cutOff(id string) {
	w.do(func() {
		if e, ok := w.signalling[id]; ok && !actors.EmbeddedLog(&w.runtime, e.Pod).Has(e.Event.Container, actors.Term) {
			w.unlucky[e.Pod] = append(w.unlucky[e.Pod], e.Event.Container)
		}
	})
}

// hang wedges the shims of a pod's containers.
func (w *world) hang(pod string) {
	w.runtime.Hang(pod)
	w.do(func() { w.stuck[pod] = true })
}

func (w *world) isWoken() (woken bool) {
	w.do(func() { woken = w.woken && w.fenced })
	return woken
}

func (w *world) isFenced() (fenced bool) {
	w.do(func() { fenced = w.fenced })
	return fenced
}

func (w *world) evidence() invariants.Shutdown {
	sandboxes, err := w.host.Containers.Runtime.Sandboxes(w.t.Context())
	require.NoError(w.t, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	s := invariants.Shutdown{Budget: w.budget, Took: w.over.Sub(w.began), LeftFenced: w.fenced || w.cordoned, Slack: time.Millisecond}
	for _, pod := range w.started {
		p := invariants.Pod{
			Name: pod.Name, Graph: podspec.StrictGraph(pod), Seen: actors.EmbeddedLog(&w.runtime, pod.Name).Events(w.t0),
			Left: !w.stopped[pod.Name], Stuck: w.stuck[pod.Name], Vouched: w.vouched[pod.Name], Lag: w.lag, Unlucky: w.unlucky[pod.Name],
		}
		if p.Left && p.Lag > 0 { // a straggler's timeout is set anew after the receipt, and to two seconds or more
			p.Lag += 5 * time.Second
		}
		if at := w.startAt[pod.Name]; !at.IsZero() {
			p.StartAt, p.Graph.Limit = at.Sub(w.t0), max(0, w.limitAt[pod.Name].Sub(at))
		}
		if w.hard {
			p.Graph.Limit, p.Graph.Cutoff = 0, p.Graph.Limit
		}
		if deadline := pod.DeletionTimestamp; deadline != nil {
			p.Graph.Elapsed = p.StartAt + p.Graph.Grace - deadline.Add(time.Second).Sub(w.t0)
		}
		if at := w.deletedAt[pod.Name]; !at.IsZero() {
			p.Graph.Elapsed, p.Lag = max(0, p.StartAt-at.Sub(w.t0)), 0
		}
		p.Succeeded = podspec.RunsToCompletion(pod) && (w.succeeded[pod.Name] || (!w.failed[pod.Name] && w.exitedClean(p, sandboxes)))
		s.Pods = append(s.Pods, p)
	}
	return s
}

// exitedClean reports whether a kubelet, on its return, found a record of a clean exit
// for each main container. What still ran then is beyond winddown, as the limits say.
func (w *world) exitedClean(p invariants.Pod, sandboxes []runtime.Sandbox) bool {
	sandbox := sandboxes[slices.IndexFunc(sandboxes, func(s runtime.Sandbox) bool { return s.Name == p.Name })]
	return len(w.lifts) > 0 && !slices.ContainsFunc(p.Graph.Containers, func(c ordering.Container) bool {
		recorded := slices.ContainsFunc(sandbox.Containers, func(r runtime.Container) bool { return r.Name == c.Name })
		clean := slices.ContainsFunc(p.Seen, func(e ordering.Event) bool {
			return e.Container == c.Name && e.Kind == ordering.Ended && !e.Killed && slices.ContainsFunc(w.lifts, func(at time.Time) bool { return e.At < at.Sub(w.t0) })
		})
		return c.Role == ordering.Main && (!recorded || !clean)
	})
}
