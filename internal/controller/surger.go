package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	// surgeInterval is how often replacements are looked at. A request wakes the surger at once.
	surgeInterval = 200 * time.Millisecond
	// surgeRetry is the pause before a step is tried again on a pod that has not changed.
	surgeRetry = 2 * time.Second
	// surgeWorkers is enough to answer a full node's requests within the agent's second.
	surgeWorkers = 32
)

// surger carries out the steps of surges. All that it needs is on the pods, so the
// next leader goes on wherever this one stops.
type surger struct {
	options   Options
	api       *kube.Client
	fleet     *kube.Fleet
	deletions *rate.Limiter
	record    func(context.Context, action, error)
}

// surgeProgress is what the surger remembers of one pod.
type surgeProgress struct {
	replacedAt time.Time
	busy       atomic.Bool
	last       action
	lastAt     time.Time
}

// due reports whether a is not just a repeat of the last step.
func (p *surgeProgress) due(a action, dryRun bool) bool {
	if a.kind == "" || p.busy.Load() {
		return false
	}
	return a.kind != p.last.kind || (!dryRun && (a.pod.ResourceVersion != p.last.pod.ResourceVersion || time.Since(p.lastAt) > surgeRetry))
}

func (s *surger) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	workers := make(chan struct{}, surgeWorkers)
	for known := (map[types.UID]*surgeProgress{}); ctx.Err() == nil; {
		known = s.look(known, func(a action, p *surgeProgress) {
			p.busy.Store(true)
			wg.Go(func() {
				defer p.busy.Store(false)
				workers <- struct{}{}
				defer func() { <-workers }()
				if ctx.Err() == nil {
					done, err := s.act(ctx, a)
					s.record(ctx, done, err)
				}
			})
		})
		select {
		case <-s.fleet.SurgeChanged():
		case <-time.After(surgeInterval):
		case <-ctx.Done():
		}
	}
}

// look starts the steps that are due, and returns what is worth remembering.
func (s *surger) look(known map[types.UID]*surgeProgress, start func(action, *surgeProgress)) map[types.UID]*surgeProgress {
	pods := s.fleet.Surging()
	if len(pods) == 0 || !s.fleet.Synced() {
		return nil
	}
	now, partitioned, kept := time.Now(), s.options.partitioned(s.fleet.Nodes()), map[types.UID]*surgeProgress{}
	for _, pod := range pods {
		p := known[pod.UID]
		if p == nil {
			p = &surgeProgress{}
		}
		kept[pod.UID] = p
		state := surgeState{pod: pod, siblings: s.fleet.Siblings(pod), nodeReady: s.fleet.NodeIsReady(pod.Node), partitioned: partitioned}
		switch {
		case !state.replaced():
			p.replacedAt = time.Time{}
		case p.replacedAt.IsZero():
			p.replacedAt = now
		default:
			state.replacedFor = now.Sub(p.replacedAt)
		}
		if a := s.options.decideSurge(now, state); p.due(a, s.options.DryRun) && (s.options.DryRun || !a.kind.destroys() || s.deletions.Allow()) {
			p.last, p.lastAt = a, now
			start(a, p)
		}
	}
	return kept
}

// act returns the step that it took, since a surge may turn out to be ruled out.
func (s *surger) act(ctx context.Context, a action) (action, error) {
	if a.kind == beginSurge {
		err := s.begin(ctx, a.pod)
		ruledOut, ok := errors.AsType[kube.NoSurgeError](err)
		if !ok {
			return a, err
		}
		a.kind, a.why = declineSurge, "It is not surged, as "+ruledOut.Error()+"."
	}
	switch {
	case s.options.DryRun:
		return a, nil
	case a.kind == declineSurge:
		return a, s.abandon(ctx, a)
	case a.kind == undoSurge:
		return a, s.undo(ctx, a)
	default:
		return a, s.evict(ctx, a)
	}
}

var errPodChanged = errors.New("the pod has changed")

func (s *surger) begin(ctx context.Context, seen *kube.PodDigest) error {
	pod, err := s.api.Pod(ctx, seen.Namespace, seen.Name)
	if err != nil {
		return err
	}
	if now := kube.DigestPod(pod); now.UID != seen.UID || !now.Surging() || now.Surge != nil || !now.Ready {
		return errPodChanged
	}
	surge, err := s.api.PlanSurge(ctx, pod)
	if err != nil || s.options.DryRun {
		return err
	}
	ready := 1
	for _, other := range s.fleet.Siblings(seen) {
		if other.Ready {
			ready++
		}
	}
	surge.Ready = min(surge.Ready, ready)
	return s.api.BeginSurge(ctx, seen.Ref(), pod.ResourceVersion, surge)
}

// abandon ends the request, which tells the guard to let the eviction through.
func (s *surger) abandon(ctx context.Context, a action) error {
	return s.api.SetCondition(ctx, a.pod.Ref(), kube.Condition{
		Type: podspec.SurgeRequested, Reason: podspec.SurgeAbandoned, Message: a.why, IfVersion: a.pod.ResourceVersion,
	})
}

// undo ends the request first. The other way round, a crash in between would have
// the pod surged again.
func (s *surger) undo(ctx context.Context, a action) error {
	if a.pod.Request == nil || !a.pod.Request.Holds {
		return s.api.UndoSurge(ctx, a.pod)
	} else if err := s.abandon(ctx, a); err != nil {
		return err
	}
	// That write has changed the pod's version.
	pod, err := s.api.Pod(ctx, a.pod.Namespace, a.pod.Name)
	if err != nil {
		return err
	}
	now := kube.DigestPod(pod)
	if now.UID != a.pod.UID || now.Surge == nil || now.DeletionTimestamp != nil {
		return errPodChanged
	}
	return s.api.UndoSurge(ctx, now)
}

// evict goes through the Eviction API, so that disruption budgets and handovers hold.
func (s *surger) evict(ctx context.Context, a action) error {
	if a.pod.Request.Reason == podspec.SurgeForEviction && a.pod.Ready { // or the guard would refuse this eviction too
		replaced := kube.Condition{
			Type: podspec.SurgeRequested, Holds: true, Reason: podspec.SurgeReplaced, Message: a.why,
			Since: a.pod.Request.Since, IfVersion: a.pod.ResourceVersion,
		}
		if err := s.api.SetCondition(ctx, a.pod.Ref(), replaced); err != nil {
			return err
		}
	}
	return s.api.Evict(ctx, a.pod.Ref())
}
