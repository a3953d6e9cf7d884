package shutdown

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/report"
)

// conclude settles what the budget cut short, and leaves the record.
func (r *Run) conclude(ctx context.Context, prepareErr error) {
	if r.ledger.done(report.Fence) && time.Now().Before(r.fencedUntil()) {
		r.settleUnfinished(ctx)
	}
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

// lookTimeout leaves most of a shutdown's last second to the receipt.
const lookTimeout = 400 * time.Millisecond

// settleUnfinished has a last look at the pods whose end CRI has not shown. One may
// have stopped since, or before the fence, or under a process whose journal is lost.
func (r *Run) settleUnfinished(ctx context.Context) {
	unfinished := slices.DeleteFunc(r.ledger.report().Pods, proven)
	if len(unfinished) == 0 {
		return
	}
	looking, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	pods, err := r.node.Pods(looking)
	if err != nil {
		pods = r.pods
	}
	listed := map[string]inventory.Pod{}
	for _, pod := range pods {
		listed[pod.UID()] = pod
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, p := range unfinished {
		wg.Go(func() {
			pod, ok := listed[p.UID]
			if err == nil && len(pod.Running) == 0 {
				r.recordExits(ctx, p.UID, pod.Latest)
				r.write(entry{Pod: p.UID, State: report.Stopped})
				if resultOf(p.Steps, report.Stop) != "" {
					r.step(p.UID, report.Stop, nil, "the runtime showed it stopped in the end")
				}
			}
			if ok {
				r.guardJob(ctx, pod)
			}
		})
	}
}
