package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

var errNoTime = errors.New("the shutdown's budget allows no longer wait")

// API is what a Mover asks of the API server. See package cluster.
type API interface {
	Reader
	Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	EvictWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration, dryRun bool) error
	DeleteWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration) error
}

// Mover moves the pods of one shutdown.
type Mover struct {
	cluster  API
	journal  *journal.Journal
	patience patience
	// cancelled closes if the shutdown is, as opposed to this process ending.
	cancelled <-chan struct{}
	callOff   func(why error)
	moves     map[string]*move // by UID
	wg        sync.WaitGroup
}

// move is one pod's.
type move struct {
	graph.Move
	pod inventory.Pod
	// group is the same for the pods that begin together.
	group group
	// consented closes once no disruption budget holds the pod back, relieved once no
	// Service does either, and done once nothing does.
	consented, relieved, done chan struct{}
	start                     sync.Once
	giveUp                    context.CancelCauseFunc
	// awaited means that it has had to wait for its replacement.
	awaited bool
	// evicted is set before consented closes.
	evicted bool
}

type group struct {
	wave         int
	afterVolumes bool
}

// NewMover takes the pods that have something to do before they are withdrawn.
func NewMover(cluster API, j *journal.Journal, g *graph.Graph, pods []inventory.Pod) *Mover {
	m := &Mover{cluster: cluster, journal: j, moves: map[string]*move{}}
	m.patience.endless = func() bool { return j.Status().IsOptional() }
	for i, n := range g.Nodes {
		if j.Pod(n.UID()).State.Before(api.Withdrawn) { // or else an earlier process has moved it
			m.moves[n.UID()] = &move{
				Move: n.Move, pod: pods[i], group: group{n.Wave, n.AfterVolumes},
				consented: make(chan struct{}), relieved: make(chan struct{}), done: make(chan struct{}),
			}
		}
	}
	return m
}

// Start evicts all that can be replaced first, whatever their wave, so that their
// replacements start side by side. It calls relieved once no Service waits for any of
// those. The function that it returns ends all waits.
func (m *Mover) Start(ctx context.Context, cancelled <-chan struct{}, callOff func(why error), relieved func(context.Context)) (stop func()) {
	m.cancelled, m.callOff = cancelled, callOff
	ctx, cancel := clock.Until(ctx, cancelled)
	var needed []*move
	for _, mv := range m.moves {
		if mv.AwaitsReplacement() {
			needed = append(needed, mv)
		}
		if mv.Eviction == graph.EvictFirst {
			m.begin(ctx, mv)
		}
	}
	m.wg.Go(func() {
		for _, mv := range needed {
			<-mv.relieved
		}
		if len(needed) > 0 && ctx.Err() == nil {
			relieved(ctx)
		}
	})
	return func() { cancel(); m.wg.Wait() }
}

// Await returns when a pod is free to be withdrawn, which is at most its
// drain after it has waited for wait.
func (m *Mover) Await(ctx context.Context, uid string, wait time.Duration) {
	mv := m.moves[uid]
	if mv == nil {
		return
	}
	m.begin(ctx, mv)
	for _, other := range m.earlier(mv) { // its pod may be gone, so that nobody else begins it
		m.begin(ctx, other)
	}
	select {
	case <-mv.done:
	case <-time.After(wait):
		mv.giveUp(errNoTime)
		<-mv.done
	case <-ctx.Done():
	}
}

// begin gives a move two contexts. ctx ends with the shutdown's work, and waiting also
// when the pod's time is up, after which it is still evicted.
func (m *Mover) begin(ctx context.Context, mv *move) {
	mv.start.Do(func() {
		var waiting context.Context
		waiting, mv.giveUp = context.WithCancelCause(ctx)
		m.wg.Go(func() {
			defer close(mv.done)
			defer mv.giveUp(nil)
			if err := m.move(ctx, waiting, mv); ctx.Err() == nil && !clock.Closed(m.cancelled) {
				m.conclude(mv, err)
			}
		})
	})
}

// move returns why a Service is left without an endpoint, if one is.
func (m *Mover) move(ctx, waiting context.Context, mv *move) (err error) {
	first, how := mv.Eviction == graph.EvictFirst, mv.Eviction
	if first && len(mv.Last()) > 0 && m.isSurged(waiting, mv) { // many clients drop an address as soon as it is terminating
		err = m.awaitReplacement(waiting, mv)
	}
	if err != nil && m.mayCallOff(mv, graph.OutageFinding) { // an eviction could not be taken back
		how = graph.NoEviction
	}
	evictErr := m.evict(ctx, waiting, mv, how)
	mv.evicted = evictErr == nil && how != graph.DryRun && how != graph.NoEviction
	if close(mv.consented); first && len(mv.Services) > 0 && !clock.Closed(m.cancelled) {
		if err = cmp.Or(err, evictErr); err == nil {
			err = m.awaitReplacement(waiting, mv)
		}
	}
	if close(mv.relieved); clock.Closed(m.cancelled) {
		return nil
	}
	if mv.Drain > 0 && ((first && err == nil) || len(mv.Last()) < len(mv.Services)) {
		m.waiting(mv, api.Wait, "for load balancers to leave this node")
		clock.Sleep(ctx, mv.Drain) // like a settle, it is owed even if there is no slack
	}
	return err
}

// LeavesAsInDrain reports whether a pod that has been awaited stops at once, without being
// withdrawn. A pod that some Service can do without does so only if it is terminating.
func (m *Mover) LeavesAsInDrain(uid string) bool {
	mv := m.moves[uid]
	return mv != nil && mv.AsInDrain && clock.Closed(mv.done) && (mv.evicted || len(mv.Last()) == len(mv.Services))
}

// waiting shows in the live view what a pod waits for.
func (m *Mover) waiting(mv *move, phase api.Phase, what string) {
	m.journal.Step(mv.pod.UID(), phase, journal.Waiting(what), "")
}

// conclude says who is interrupted, and why.
func (m *Mover) conclude(mv *move, err error) {
	uid, last := mv.pod.UID(), "Service "+api.Some(mv.Last())
	switch {
	case err != nil && len(mv.Last()) == 0: // every Service had another endpoint when last seen
		return
	case err != nil && m.mayCallOff(mv, graph.OutageFinding):
		err = fmt.Errorf("pod %s is the last of %s, and %w", podspec.Key(mv.pod.Spec), last, err)
		m.callOff(err)
	case errors.Is(err, errNoTime):
		err = fmt.Errorf("its replacement was not ready in time, so %s is interrupted; raise budget, or if it cannot be ready while this pod runs, set %s: after", last, api.ReplaceAnnotation)
	case err != nil:
		err = fmt.Errorf("%s is interrupted, as %w", last, err)
	case mv.Eviction != graph.EvictFirst && len(mv.Last()) > 0:
		err = journal.Skipped("%s has no endpoint on another node and is interrupted, as %s", last, mv.WhyNotFirst)
	case !mv.awaited && mv.Drain == 0:
		return
	}
	m.journal.Step(uid, api.Wait, err, "served until it was no longer needed")
}
