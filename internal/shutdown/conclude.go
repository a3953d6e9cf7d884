package shutdown

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/inventory"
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

// settleUnfinished has a last look at the pods whose stop was not seen to its end.
// One that the runtime no longer lists has stopped: by the kubelet before the fence,
// or by a process whose journal was cut short.
func (r *Run) settleUnfinished(ctx context.Context) {
	unfinished := slices.DeleteFunc(r.ledger.report().Pods, func(p report.Pod) bool { return p.State == report.Stopped })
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
	var guards sync.WaitGroup
	defer guards.Wait()
	for _, p := range unfinished {
		if pod, ok := listed[p.UID]; ok {
			guards.Go(func() { r.guardJob(ctx, pod) })
		} else if err == nil {
			r.recordExits(ctx, p.UID, nil)
			r.write(entry{Pod: p.UID, State: report.Stopped})
		}
	}
}
