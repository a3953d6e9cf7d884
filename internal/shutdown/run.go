package shutdown

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/graph"
)

// Request asks for a node's shutdown.
type Request struct {
	Cause  report.Cause  `json:"cause"`
	Budget time.Duration `json:"budget"`
	// Hold is how long the node then stays fenced, unless the system goes down.
	Hold time.Duration `json:"hold"`
}

// Run is one shutdown.
type Run struct {
	node    *Node
	request Request
	policy  graph.Policy
	start   time.Time
	ledger  *ledger
	// calledOff ends when the shutdown is cancelled. No further pod's stop
	// begins then, but those under way are finished: containerd would never
	// signal their containers again.
	calledOff context.Context //nolint:containedctx // used as a flag to derive from
	callOff   context.CancelFunc
	done      chan struct{}
	rush      rush
	turns     chan struct{} // at stopping a sandbox

	// Only the goroutine that runs the phases writes these.
	pods     []inventory.Pod
	listedAt time.Time // zero if a pod has been launched since
	survey   survey
	launched map[string]chan struct{} // by pod UID; closed when the pod is dealt with
	stops    sync.WaitGroup
}

func newRun(n *Node, request Request, start time.Time, l *ledger) *Run {
	r := &Run{node: n, request: request, policy: n.Policy, start: start, ledger: l, done: make(chan struct{}), turns: newTurns(), launched: map[string]chan struct{}{}}
	r.policy.Budget = request.Budget
	r.calledOff, r.callOff = context.WithCancel(context.Background())
	return r
}

// Done closes when the last phase is over.
func (r *Run) Done() <-chan struct{} { return r.done }

// Finished reports whether Done has closed.
func (r *Run) Finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Report returns what has happened so far.
func (r *Run) Report() report.Document {
	doc := r.ledger.report()
	if !r.Finished() {
		doc.Seconds = max(doc.Seconds, report.SecondsOf(r.now()))
	}
	return doc
}

// Follow calls each with a report a few times a second, and with the final one,
// unless ctx ends or each returns false.
func (r *Run) Follow(ctx context.Context, each func(report.Document) bool) {
	for {
		if finished := r.Finished(); !each(r.Report()) || finished {
			return
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-r.done:
		case <-ctx.Done():
			return
		}
	}
}

// Terminating reports whether a pod's turn has come.
func (r *Run) Terminating(uid string) bool { return report.Pending.Before(r.ledger.state(uid)) }

// goingDown reports whether the system's shutdown is what began this one.
func (r *Run) goingDown() bool { return r.ofNode() && r.request.Cause != report.Command }

// ofNode is false for the stop of just some pods.
func (r *Run) ofNode() bool { return r.request.Cause != "" }

// execute goes through the phases. Each goes by the ledger, so that after a
// crash they can all run again. If ctx ends, the journal is left for that.
// fenced is called once the kubelet is paused.
func (r *Run) execute(ctx context.Context, fenced func()) {
	end := r.at(max(r.policy.Budget, r.now()+time.Second)) // an agent that is back too late still leaves a record
	stopping, cancel := context.WithDeadline(ctx, r.at(r.policy.StopBudget()))
	defer cancel()
	err := r.prepare(stopping)
	if err == nil {
		fenced()
		for i := range r.policy.Waves {
			r.wave(stopping, i)
		}
		r.awaitStragglers(stopping)
	}
	cancel()
	r.stops.Wait()

	if ctx.Err() == nil {
		closing, cancel := context.WithDeadline(ctx, end)
		defer cancel()
		r.conclude(closing, err)
	}
}

func (r *Run) saveReport() {
	if err := LastReport(r.node.StateDir).Save(r.ledger.report()); err != nil {
		r.node.Log.Error("cannot save the report", zap.Error(err))
	}
}

func (r *Run) outcome() report.Outcome { return r.ledger.report().Shutdown.Outcome }

// heldUntil counts the hold from the end of the last phase.
func (r *Run) heldUntil() time.Time {
	return r.at(min(r.ledger.report().Seconds.Duration(), r.request.Budget) + r.request.Hold)
}

// fencedUntil is when systemd lifts the fence if winddown has not.
func (r *Run) fencedUntil() time.Time { return r.at(r.request.Budget + r.request.Hold + fenceMargin) }

func (r *Run) now() time.Duration { return time.Since(r.start) }

func (r *Run) at(d time.Duration) time.Time { return r.start.Add(d) }

func (r *Run) write(e entry) {
	e.At = r.now()
	r.ledger.write(e)
}
