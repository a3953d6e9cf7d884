package shutdown

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/report"
)

// eventTimeout is short, since nothing depends on an Event.
const eventTimeout = time.Second

// proven reports whether CRI has shown that nothing of p runs.
func proven(p report.Pod) bool {
	return p.State == report.Stopped && resultOf(p.Steps, report.Stop) != report.Unconfirmed
}

// receipt records which pods are known to have stopped. It runs at the end, and
// before any wave that takes the API server down.
func (r *Run) receipt(ctx context.Context) {
	doc := r.ledger.report()
	receipt := kube.Receipt{BootID: doc.Shutdown.BootID, Time: time.Now().UTC().Truncate(time.Second), Pods: []string{}}
	for _, p := range doc.Pods {
		if proven(p) {
			receipt.Pods = append(receipt.Pods, p.UID)
		}
	}
	slices.Sort(receipt.Pods)
	if err := r.node.receiptFile().Save(receipt); err != nil {
		r.node.Log.Error("cannot save the receipt", zap.Error(err))
	}

	err := r.node.Cluster.WriteReceipt(ctx, receipt)
	first := !r.ledger.done(report.Receipt)
	if err == nil || first {
		r.step("", report.Receipt, err, fmt.Sprintf("named %d stopped pod(s) on the Node", len(receipt.Pods)))
	}
	if err == nil && first {
		r.writeEvents(ctx, doc, len(receipt.Pods))
	}
}

func (r *Run) writeEvents(ctx context.Context, doc report.Document, stopped int) {
	events := []kube.Event{{
		Reason: "NodeShutdown", Warning: doc.Killed() > 0,
		Message: fmt.Sprintf("winddown stopped %d of %d pod(s) in %s, and killed %d container(s).", stopped, len(doc.Pods), doc.Seconds, doc.Killed()),
	}}
	for _, p := range doc.Pods {
		for _, c := range p.Containers {
			event := kube.Event{Pod: kube.Ref{Namespace: p.Namespace, Name: p.Name, UID: types.UID(p.UID)}, Warning: true, Message: c.Name + ": " + c.Why}
			switch {
			case c.Killed:
				event.Reason = "KilledAtDeadline"
			case c.PreStop != nil && c.PreStop.Error != "":
				event.Reason = "FailedPreStopHook"
			default:
				continue
			}
			events = append(events, event)
		}
	}

	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, event := range events {
		wg.Go(func() {
			if err := r.node.Cluster.WriteEvent(ctx, event); err != nil {
				r.node.Log.Warn("cannot write an Event", zap.Error(err))
			}
		})
	}
	wg.Wait()
}
