package shutdown

import (
	"context"
	"time"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/plan"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/ordering"
)

// PlanStop predicts [Node.Stop].
func PlanStop(pods []inventory.Pod) report.Document {
	return MarkUnordered(plan.Stop(survey{}.targets(pods)).Predict(), pods)
}

// Stop stops some pods at once, with none of a node's shutdown around it: no
// fence, no budget and no journal. The Run is done when they have stopped, or
// soon after ctx has ended. Of the Host it uses only Cluster.
func (n *Node) Stop(ctx context.Context, pods []inventory.Pod) *Run {
	return n.each(PlanStop(pods), pods, func(r *Run, pod inventory.Pod) {
		if r.owesHandover(pod) {
			r.handOver(ctx, pod, ordering.Never, handover.Lapse)
		}
		if r.stopContainers(ctx, pod, 0) {
			r.stopSandboxes(ctx, pod, ordering.Never)
		} else if ctx.Err() != nil {
			closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer cancel()
			r.guardJob(closing, pod)
			r.write(entry{Pod: pod.UID(), State: report.LeftRunning})
		}
	})
}

// each runs stop for all pods at once.
func (n *Node) each(planned report.Document, pods []inventory.Pod, stop func(*Run, inventory.Pod)) *Run {
	r := newRun(n, Request{}, time.Now(), newLedger(func(entry) error { return nil }, n.Log))
	r.admit(planned)
	for _, pod := range pods {
		r.stops.Go(func() { stop(r, pod) })
	}
	go func() {
		r.stops.Wait()
		close(r.done)
	}()
	return r
}
