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
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// eventTimeout is short, since nothing depends on an Event.
const eventTimeout = time.Second

// proven reports whether there is evidence that nothing of p runs. An earlier release
// marked a stop without that as unconfirmed.
func proven(p report.Pod) bool {
	return p.State == report.Stopped && report.ResultOf(p.Steps, report.Stop) != report.Unconfirmed
}

// receipts tells the cluster which pods may safely run elsewhere.
type receipts struct {
	journal  *journal.Journal
	api      NodeAPI
	volumes  Volumes
	settings Settings
}

// write names the pods that have stopped and have no volume mounted here. It runs at the
// end, and before any wave that takes the API server down.
func (r receipts) write(ctx context.Context) {
	doc := r.journal.Report()
	mounted, _ := r.volumes.Remaining() // without the table, each pod's unmount has failed
	receipt := kube.Receipt{BootID: doc.Shutdown.BootID, Time: time.Now().UTC().Truncate(time.Second), Pods: []string{}}
	for _, p := range doc.Pods {
		if proven(p) && mounted[p.UID] == "" && report.ResultOf(p.Steps, report.Unmount) != report.Failed {
			receipt.Pods = append(receipt.Pods, p.UID)
		}
	}
	slices.Sort(receipt.Pods)

	err := r.api.WriteReceipt(ctx, receipt)
	first := !r.journal.Status().Done(report.Receipt)
	if err == nil || first {
		r.journal.Step("", report.Receipt, err, fmt.Sprintf("named %d stopped pod(s) on the Node", len(receipt.Pods)))
	}
	if err == nil && first {
		r.writeEvents(ctx, doc, len(receipt.Pods))
	}
	if err := r.settings.receiptFile().SaveWithin(ctx, receipt); err != nil {
		r.settings.Log.Error("cannot save the receipt", zap.Error(err))
	}
}

func (r receipts) writeEvents(ctx context.Context, doc report.Document, stopped int) {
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
			if err := r.api.WriteEvent(ctx, event); err != nil {
				r.settings.Log.Warn("cannot write an Event", zap.Error(err))
			}
		})
	}
	wg.Wait()
}
