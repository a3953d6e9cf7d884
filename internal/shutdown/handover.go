package shutdown

import (
	"context"
	"errors"
	"time"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
)

// Handovers returns the node's runner of them.
func (n *Node) Handovers() handover.Runner {
	return handover.Runner{Execer: n.Runtime, Cluster: n.Cluster, StateDir: n.StateDir, Uptime: n.uptime, Log: n.Log}
}

// owesHandover is false for a pod that the kubelet has begun to stop, and for one
// whose handover an earlier process saw to its end.
func (r *Run) owesHandover(pod inventory.Pod) bool {
	return pod.Handover != "" && pod.Spec.DeletionTimestamp == nil && r.ledger.pod(pod.UID()).result(report.Handover) == ""
}

// handOver gives up after within. Whatever comes of it, the pod is stopped next.
// If it is not, the agent undoes the handover once no shutdown is under way and,
// with a lapse, that long after its timeout.
func (r *Run) handOver(ctx context.Context, pod inventory.Pod, within, lapse time.Duration) {
	h, err := r.node.Handovers().For(pod)
	var detail string
	if errors.Is(err, handover.ErrNotRunning) {
		err = skipped("%w", err)
	} else if err == nil {
		limited, cancel := context.WithTimeout(ctx, within)
		defer cancel()
		defer context.AfterFunc(r.calledOff, cancel)()
		var calledOffAt time.Time
		if lapse > 0 {
			calledOffAt = time.Now().Add(h.Timeout() + lapse)
		}
		detail, err = h.Perform(limited, calledOffAt)
	}
	if !errors.Is(ctx.Err(), context.Canceled) { // or else the next process goes on with it
		r.step(pod.UID(), report.Handover, err, detail)
	}
}
