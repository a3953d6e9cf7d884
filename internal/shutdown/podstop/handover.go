package podstop

import (
	"context"
	"errors"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// OwesHandover is false for a pod that the kubelet has begun to stop, and for one
// whose handover an earlier process saw to its end.
func OwesHandover(j *journal.Journal, pod inventory.Pod) bool {
	return pod.Handover != "" && pod.Spec.DeletionTimestamp == nil && j.Pod(pod.UID()).Result(api.Handover) == ""
}

// HandOver runs the handover that pod owes, if any. Whatever comes of it, the pod is
// stopped next. If it is not, the agent undoes the handover once no shutdown is under
// way and, with a lapse, that long after its timeout.
func HandOver(ctx context.Context, runner handover.Runner, j *journal.Journal, pod inventory.Pod, lapse time.Duration) {
	if !OwesHandover(j, pod) {
		return
	}
	h, err := runner.For(pod)
	var detail string
	if errors.Is(err, handover.ErrNotRunning) {
		err = journal.Skipped("%w", err)
	} else if err == nil {
		var cancelledAt time.Time
		if lapse > 0 {
			cancelledAt = time.Now().Add(h.Timeout() + lapse)
		}
		detail, err = h.Perform(ctx, cancelledAt)
	}
	if !errors.Is(ctx.Err(), context.Canceled) { // or else the next process goes on with it
		j.Step(pod.UID(), api.Handover, err, detail)
	}
}
