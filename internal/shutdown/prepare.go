package shutdown

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/report"
)

// prepare is everything up to the first stop. If it fails, nothing is stopped.
func (r *Run) prepare(ctx context.Context) error {
	if err := cmp.Or(r.calledOff.Err(), ctx.Err()); err != nil {
		return err // resumed too late
	}
	pods, err := awaitPods(ctx, r.list)
	if r.pods = pods; err != nil {
		r.step("", report.Stop, err, "")
		return err
	}
	var announcing sync.WaitGroup
	announcing.Go(func() { r.announce(ctx) })
	r.predict(ctx)
	announcing.Wait()
	if r.survey.allInOne {
		r.withdrawAhead(ctx)
	}
	if err := r.calledOff.Err(); err != nil {
		return err
	}
	detail, err := r.node.Fence.Pause(ctx, r.fencedUntil())
	if err == nil && !r.ledger.done(report.Fence) {
		r.noteDeletions(ctx)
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

func awaitPods(ctx context.Context, list func(context.Context) ([]inventory.Pod, error)) ([]inventory.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, runtimePatience)
	defer cancel()
	for {
		if pods, err := list(ctx); err == nil || !clock.Sleep(ctx, 200*time.Millisecond) {
			return pods, err
		}
	}
}

// noteDeletions records how far the kubelet had come when it was fenced.
func (r *Run) noteDeletions(ctx context.Context) {
	pods, err := r.node.Pods(ctx)
	if err != nil {
		pods = r.pods
	}
	e := entry{Deleted: map[string]time.Duration{}}
	for _, pod := range pods {
		if pod.Spec.DeletionTimestamp == nil {
			e.Untouched = append(e.Untouched, pod.UID())
		} else {
			e.Deleted[pod.UID()] = pod.DeletedAt.Sub(r.start)
		}
	}
	r.write(e)
}

// list goes by that record. It hides a deletion that came after the fence: no kubelet
// has run the pod's hooks, or begun to count its grace period.
func (r *Run) list(ctx context.Context) ([]inventory.Pod, error) {
	pods, err := r.node.Pods(ctx)
	for i, pod := range pods {
		if pod.Spec.DeletionTimestamp == nil {
			continue
		}
		if p := r.ledger.pod(pod.UID()); p.untouched {
			pods[i].Spec = new(*pod.Spec)
			pods[i].Spec.DeletionTimestamp = nil
		} else if p.deletedAt != nil {
			pods[i].DeletedAt = r.at(*p.deletedAt)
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
