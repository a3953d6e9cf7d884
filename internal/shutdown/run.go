package shutdown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/cluster"
	"github.com/winddown-dev/winddown/internal/inventory"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/waves"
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
	policy  waves.Policy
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

// execute goes through the phases. Each goes by the ledger, so that after a
// crash they can all run again. If ctx ends, the journal is left for that.
// fenced is called once the kubelet is paused.
func (r *Run) execute(ctx context.Context, fenced func()) {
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
		closing, cancel := context.WithDeadline(ctx, r.at(max(r.policy.Budget, r.now()+time.Second)))
		defer cancel()
		r.conclude(closing, err)
	}
}

// prepare is everything up to the first stop. If it fails, nothing is stopped.
func (r *Run) prepare(ctx context.Context) error {
	if err := cmp.Or(r.calledOff.Err(), ctx.Err()); err != nil {
		return err // resumed too late
	}
	if err := r.takeStock(ctx); err != nil {
		r.step("", report.Stop, err, "")
		return err
	}
	r.announce(ctx)
	r.predict(ctx)
	if r.survey.allInOne {
		r.withdrawAhead(ctx)
	}
	if err := r.calledOff.Err(); err != nil {
		return err
	}
	detail, err := r.node.Fence.Pause(ctx, r.fencedUntil())
	if err == nil && !r.ledger.done(report.Fence) {
		r.noteUntouched(ctx)
	}
	r.step("", report.Fence, err, detail)
	r.saveReport()
	return err
}

const (
	// runtimePatience is how long a runtime may take to restart.
	runtimePatience = 8 * time.Second
	// fenceMargin lets the agent lift the fence before systemd's timer does.
	fenceMargin = 30 * time.Second
)

func (r *Run) takeStock(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, runtimePatience)
	defer cancel()
	for {
		if r.pods, err = r.list(ctx); err == nil || !clock.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

func (r *Run) noteUntouched(ctx context.Context) {
	pods, err := r.node.Pods(ctx)
	if err != nil {
		pods = r.pods
	}
	var e entry
	for _, pod := range pods {
		if pod.Spec.DeletionTimestamp == nil {
			e.Untouched = append(e.Untouched, pod.UID())
		}
	}
	r.write(e)
}

// list hides the deletion of a pod that came after the fence: no kubelet has run
// its hooks, or begun to count its grace period.
func (r *Run) list(ctx context.Context) ([]inventory.Pod, error) {
	pods, err := r.node.Pods(ctx)
	for i, pod := range pods {
		if pod.Spec.DeletionTimestamp != nil && r.ledger.pod(pod.UID()).untouched {
			pods[i].Spec = new(*pod.Spec)
			pods[i].Spec.DeletionTimestamp = nil
		}
	}
	return pods, err
}

// announce cordons the node. /v1/serving has been failing since the Run began.
func (r *Run) announce(ctx context.Context) {
	if r.ledger.done(report.Announce) {
		return
	}
	if err := r.node.undoFile().Save(r.node.System.BootID()); err != nil {
		r.node.Log.Error("cannot note that the node needs restoring", zap.Error(err))
	}
	ours, err := r.node.Cluster.Cordon(ctx)
	detail := "cordoned the node"
	if !ours {
		detail = "the node was cordoned already, and will stay so"
	}
	r.step("", report.Announce, err, detail)
}

// conclude settles what the budget cut short, and leaves the record.
func (r *Run) conclude(ctx context.Context, prepareErr error) {
	if r.pods == nil && r.ledger.done(report.Fence) && time.Now().Before(r.fencedUntil()) {
		r.pods, _ = r.node.Pods(ctx) // resumed too late; without a list there is no Job to guard
	}
	var guards sync.WaitGroup
	for _, pod := range r.pods {
		if r.ledger.state(pod.UID()) == report.Stopping {
			guards.Go(func() { r.guardJob(ctx, pod) })
		}
	}
	guards.Wait()

	outcome := report.Complete
	for _, p := range r.ledger.report().Pods {
		if p.State != report.Stopped {
			r.write(entry{Pod: p.UID, State: report.LeftRunning})
			outcome = report.Partial
		}
	}
	switch {
	case r.calledOff.Err() != nil:
		outcome = report.Cancelled
	case prepareErr == nil:
		r.receipt(ctx)
	case !r.ledger.done(report.Fence):
		outcome = report.Aborted
	}
	r.write(entry{Outcome: outcome})
	r.saveReport()
	doc := r.ledger.report()
	r.node.Log.Info("the shutdown is over", zap.String("outcome", string(outcome)), zap.Stringer("took", doc.Seconds),
		zap.Int("killed", doc.Killed()), zap.Int("leftRunning", doc.LeftRunning()))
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

// resultError is an error that has a step end otherwise than as failed.
type resultError struct {
	error
	result report.Result
}

func skipped(format string, args ...any) error {
	return resultError{fmt.Errorf(format, args...), report.Skipped}
}

// step records how a phase went, for a pod or, with no UID, for the node.
func (r *Run) step(uid string, phase report.Phase, err error, detail string) {
	s := report.Step{Phase: phase, At: report.SecondsOf(r.now()), Result: report.Done, Detail: detail}
	level := zap.InfoLevel
	if err != nil {
		s.Result, s.Detail, level = report.Failed, err.Error(), zap.WarnLevel
	}
	if e, ok := errors.AsType[resultError](err); ok {
		s.Result, level = e.result, zap.InfoLevel
	} else if errors.Is(err, cluster.ErrUnreachable) {
		s.Result = report.Skipped
	}
	r.write(entry{Pod: uid, Step: &s})

	fields := []zap.Field{zap.String("result", string(s.Result)), zap.String("detail", s.Detail)}
	if uid != "" {
		fields = append(fields, zap.String("pod", r.ledger.pod(uid).Key()))
	}
	r.node.Log.Log(level, string(phase), fields...)
}
