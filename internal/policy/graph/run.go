package graph

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/ordering"
)

// Waves is a real node, as a whole. Times count from the shutdown's trigger.
type Waves interface {
	Now() time.Duration
	// Pods lists the node's pods as they are now. Again has the UIDs of those
	// that were stopped, and have started once more.
	Pods(ctx context.Context) (pods []Pod, again map[string]bool)
	// Reached is the wave at which a resumed shutdown goes on, or 0. Pods that are left
	// of earlier waves join it, so that they hold up no stop that is under way.
	Reached() int
	// Begin returns a wave's deadline: the one that is given, or an earlier one that
	// a resumed shutdown had.
	Begin(wave int, deadline time.Duration) time.Duration
	// Admit announces pods whose steps are about to begin.
	Admit(ctx context.Context, pods []*Node)
	End(ctx context.Context, wave int, at time.Duration)
}

// Steps is what is done to pods, in this order. Each returns promptly once ctx ends.
type Steps interface {
	// VolumesReleased reports whether n may stop, now that the pods with volumes have been dealt with.
	VolumesReleased(n *Node, g *Graph) bool
	// OutOfOrder reports that n goes ahead of pods that it should have waited for.
	OutOfOrder(n *Node, running []*Node)
	// Replace waits for the consent of n's disruption budget, for its replacement,
	// and for load balancers to leave.
	Replace(ctx context.Context, n *Node, slack time.Duration)
	HandOver(ctx context.Context, n *Node)
	// Withdraw reports whether the pods have traffic that needs to settle.
	Withdraw(ctx context.Context, pods []*Node) bool
	// Stop stops n's containers, within that limit, and cleans up after them.
	Stop(ctx context.Context, n *Node, limit time.Duration)
}

// maxSweeps bounds how often a wave goes back for pods that started late.
const maxSweeps = 3

// Run stops a node's pods, and returns when each is dealt with or ctx has ended. It lays
// the pods out again for each wave, since they may come and go.
//
// Once cancelled closes, no further pod's stop begins. Those under way are finished,
// since containerd would never signal their containers again.
func Run(ctx context.Context, cancelled <-chan struct{}, policy Policy, waves Waves, steps Steps) {
	waiting, stopWaiting := clock.Until(ctx, cancelled)
	defer stopWaiting()
	r := &run{Waves: waves, Steps: steps, policy: policy, cancelled: cancelled, courses: map[string]*course{}}
	for i := waves.Reached(); i < len(policy.Waves); i++ {
		r.wave(ctx, waiting, i)
	}
	// Pods that outlasted their waves get the rest of the budget, and then so does
	// whatever was kept running for them.
	r.pods.Wait()
	for uid, c := range r.courses {
		if c.keptRunning {
			delete(r.courses, uid)
		}
	}
	if g, due := r.due(waiting, len(policy.Waves)-1); len(due) > 0 {
		r.Admit(waiting, due)
		r.launch(ctx, waiting, g, len(policy.Waves)-1, policy.StopBudget())
		r.pods.Wait()
	}
}

type run struct {
	Waves
	Steps
	policy    Policy
	cancelled <-chan struct{}
	pods      sync.WaitGroup
	courses   map[string]*course // by UID; only Run's own goroutine uses the map
}

// course is one pod's way through the steps.
type course struct {
	*Node
	done        chan struct{}
	keptRunning bool
}

// wave returns when its pods are dealt with, or its time is up. Their stops go on.
func (r *run) wave(ctx, waiting context.Context, i int) {
	var deadline time.Duration
	for sweep := range maxSweeps {
		g, due := r.due(waiting, i)
		if len(due) == 0 {
			break
		}
		if sweep == 0 {
			deadline = r.Begin(i, g.deadline(i, r.Now(), r.policy.StopBudget()))
			defer func() { r.End(ctx, i, min(deadline, r.Now())) }()
		}
		r.Admit(waiting, due)
		if running := r.await(ctx, r.launch(ctx, waiting, g, i, deadline), deadline); len(running) > 0 {
			break
		}
	}
}

// due returns the pods of wave i, and any that earlier waves did not get to.
func (r *run) due(ctx context.Context, i int) (*Graph, []*Node) {
	if ctx.Err() != nil || clock.Closed(r.cancelled) {
		return nil, nil
	}
	pods, again := r.Pods(ctx)
	// Pods that are gone keep their edges, so that those after them keep their places.
	gone := maps.Clone(r.courses)
	for _, pod := range pods {
		delete(gone, string(pod.Spec.UID))
	}
	for _, c := range gone {
		pods = append(pods, c.Pod)
	}
	g := New(pods, r.policy)
	due := slices.DeleteFunc(slices.Concat(g.waves[:i+1]...), func(n *Node) bool {
		c := r.courses[n.UID()]
		return c != nil && (!clock.Closed(c.done) || !again[n.UID()])
	})
	g.waves[i] = due
	return g, due
}

func (r *run) launch(ctx, waiting context.Context, g *Graph, wave int, deadline time.Duration) []*course {
	due, waits := g.waves[wave], g.deadlineForWaits(wave, r.Now(), deadline)
	stragglers := slices.DeleteFunc(r.coursesOf(g.Nodes), func(c *course) bool { return clock.Closed(c.done) })
	for _, n := range due {
		r.courses[n.UID()] = &course{Node: n, done: make(chan struct{})}
	}
	together := slices.DeleteFunc(slices.Clone(due), (*Node).alone)
	var settles bool
	withdrawn := make(chan struct{})
	r.pods.Go(func() {
		defer close(withdrawn)
		settles = r.withdraw(waiting, together, deadline)
	})
	withdrawTogether := func() bool { <-withdrawn; return settles }

	courses, users := r.coursesOf(due), r.coursesOf(g.volumeUsers)
	for _, c := range courses {
		after, clients := r.coursesOf(c.After), r.coursesOf(c.Clients)
		r.pods.Go(func() {
			defer close(c.done)
			n, deadline, waits, withdraw := c.Node, deadline, waits, withdrawTogether
			if n.providesVolumes {
				r.await(waiting, slices.Concat(users, clients), ordering.Never)
				if c.keptRunning = !r.VolumesReleased(n, g); c.keptRunning {
					return
				}
				deadline = deadlineAfterVolumes(r.Now(), deadline, r.policy.StopBudget())
				waits = g.deadlineForWaits(wave, r.Now(), deadline)
			}
			if running := r.await(ctx, stragglers, 0); len(running) > 0 {
				r.OutOfOrder(n, running)
			}
			if r.Replace(waiting, n, n.Slack(r.Now(), waits)); n.alone() {
				r.awaitEarlier(waiting, n, after, waits)
				withdraw = func() bool { return r.withdraw(waiting, []*Node{n}, deadline) }
			}
			if settle := ordering.SettleWithin(deadline-r.Now(), n.Settle); withdraw() {
				clock.Sleep(waiting, settle)
			}
			if waiting.Err() == nil && !clock.Closed(r.cancelled) {
				r.Stop(ctx, n, r.policy.limitWithin(deadline-r.Now()))
			}
		})
	}
	return courses
}

// awaitEarlier waits for the pods that come before n, and for n's handover.
func (r *run) awaitEarlier(ctx context.Context, n *Node, after []*course, deadline time.Duration) {
	if running := r.await(ctx, after, n.waitsUntil(r.Now(), deadline)); len(running) > 0 && ctx.Err() == nil {
		r.OutOfOrder(n, running)
	}
	if n.HandsOver && ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, n.waitsUntil(r.Now(), deadline)-r.Now())
		defer cancel()
		r.HandOver(ctx, n)
	}
}

// withdraw leaves most of the wave's time for stopping, whatever the API server does.
func (r *run) withdraw(ctx context.Context, pods []*Node, deadline time.Duration) bool {
	if ctx.Err() != nil || clock.Closed(r.cancelled) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, (deadline-r.Now())/4)
	defer cancel()
	return r.Withdraw(ctx, pods)
}

func (r *run) coursesOf(nodes []*Node) (courses []*course) {
	for _, n := range nodes {
		if c := r.courses[n.UID()]; c != nil {
			courses = append(courses, c)
		}
	}
	return courses
}

// await returns the pods that are not done by until.
func (r *run) await(ctx context.Context, courses []*course, until time.Duration) (running []*Node) {
	ctx, cancel := context.WithTimeout(ctx, until-r.Now())
	defer cancel()
	for _, c := range courses {
		select {
		case <-c.done:
		case <-ctx.Done():
			if !clock.Closed(c.done) {
				running = append(running, c.Node)
			}
		}
	}
	return running
}

// FirstWave returns the pods that a shutdown would withdraw at once, and how long their
// traffic would settle.
func (g *Graph) FirstWave(now time.Duration) (pods []*Node, settle, deadline time.Duration) {
	i := max(0, slices.IndexFunc(g.waves, func(wave []*Node) bool { return len(wave) > 0 }))
	deadline = g.deadline(i, now, g.policy.StopBudget())
	return g.waves[i], ordering.SettleWithin(deadline-now, g.policy.settleOf(i)), deadline
}
