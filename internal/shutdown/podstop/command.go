package podstop

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/ordering"
)

// Each runs stop for all pods at once, with no fence, no budget and no file. The
// journal is done when each has returned.
func Each(plan api.Document, pods []inventory.Pod, log *zap.Logger, stop func(*journal.Journal, inventory.Pod)) *journal.Journal {
	j := journal.New(nil, log)
	j.WritePlan(plan)
	go func() {
		defer j.Finish()
		var wg sync.WaitGroup
		for _, pod := range pods {
			wg.Go(func() { stop(j, pod) })
		}
		wg.Wait()
	}()
	return j
}

// StopPods is "winddown stop" where no kubelet runs. It uses a journal of its own, which
// is done when the pods have stopped, or soon after ctx has ended.
func (s Stopper) StopPods(ctx context.Context, planned api.Document, pods []inventory.Pod, handovers handover.Runner) *journal.Journal {
	sandboxes := NewSandboxes()
	return Each(planned, pods, handovers.Log, func(j *journal.Journal, pod inventory.Pod) {
		s := s
		s.Journal, s.KubeletBackAt = j, ordering.Never
		if pod.Spec.DeletionTimestamp != nil && !s.KubeletBegan(ctx, pod, false) {
			pod = pod.NotBegun(true)
		}
		HandOver(ctx, handovers, j, pod, handover.Lapse)
		if s.Stop(ctx, pod, 0) {
			sandboxes.Stop(ctx, &s, pod, ordering.Never)
		} else if ctx.Err() != nil {
			closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer cancel()
			s.SettleJob(closing, pod)
			j.Write(journal.Reached{Pod: pod.UID(), State: api.LeftRunning})
		}
	})
}
