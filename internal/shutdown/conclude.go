package shutdown

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
)

// A shutdown's last moments are shared out, so that nothing that hangs costs the record.
const (
	lastLookTimeout = 400 * time.Millisecond
	reportTime      = 100 * time.Millisecond
)

// conclude settles what the budget cut short, and leaves the record.
func (e *execution) conclude(ctx context.Context, phaseErr error) {
	fenced := e.Status().Done(api.Fence)
	if fenced && time.Now().Before(e.fencedUntil()) {
		lastLook(ctx, e.stopper, e.pods)
	}
	outcome := api.Complete
	for _, p := range e.Report().Pods {
		if p.State == api.Stopping && !e.isCancelled() {
			e.Step(p.UID, api.Stop, errors.New("it still ran when the budget ended; "+fateOfStraggler(e.Status())), "")
		}
		if p.State != api.Stopped {
			e.Write(journal.Reached{Pod: p.UID, State: api.LeftRunning})
			outcome = api.Partial
		}
	}
	end, _ := ctx.Deadline()
	calls, cancel := context.WithDeadline(ctx, end.Add(-min(reportTime, time.Until(end)/2)))
	defer cancel()
	reachable := true
	switch {
	case e.isCancelled():
		outcome = api.Cancelled
	case phaseErr == nil:
		reachable = e.receipts().write(calls)
	case !fenced:
		outcome = api.Aborted
	}
	e.Write(journal.Concluded{Outcome: outcome})
	doc := e.Report()
	var publishing sync.WaitGroup // beside the disk, since either may hang
	if reachable {
		publishing.Go(func() { publishInTime(calls, e.host.Cluster, doc, e.settings.Log) })
	}
	e.settings.saveReport(ctx, e.Journal)
	logEnd(e.settings.Log, doc)
	publishing.Wait()
}

func fateOfStraggler(status journal.Status) string {
	if status.GoingDown {
		return "the system sends SIGTERM to what is left, a second time if it had one, and kills it after its own timeout"
	}
	return "a container that had its signal is killed when its grace period is over"
}

// lastLook is for the pods whose end was not seen. One may have stopped since, or before
// the fence, or under a process whose journal is lost.
func lastLook(ctx context.Context, stopper *podstop.Stopper, list *podList) {
	j := stopper.Journal
	unfinished := slices.DeleteFunc(j.Report().Pods, proven)
	if len(unfinished) == 0 {
		return
	}
	looking, cancel := context.WithTimeout(ctx, lastLookTimeout)
	defer cancel()
	pods, err := list.list(looking)
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, p := range unfinished {
		wg.Go(func() {
			pod, listed := inventory.Find(pods, p.UID)
			if !listed {
				pod.Spec = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(p.UID)}}
			}
			if err == nil && len(pod.Running) == 0 {
				stopper.RecordExits(ctx, pod)
				j.Write(journal.Reached{Pod: p.UID, State: api.Stopped})
				if api.ResultOf(p.Steps, api.Stop) != "" {
					j.Step(p.UID, api.Stop, nil, "the runtime showed it stopped in the end")
				}
			}
			stopper.SettleJob(ctx, pod)
		})
	}
}
