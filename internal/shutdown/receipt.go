package shutdown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// proven reports whether there is evidence that nothing of p runs. An earlier release
// marked a stop without that as unconfirmed.
func proven(p api.Pod) bool {
	return p.State == api.Stopped && api.ResultOf(p.Steps, api.Stop) != api.Unconfirmed
}

// receipts tells the cluster which pods may safely run elsewhere.
type receipts struct {
	journal  *journal.Journal
	cluster  NodeAPI
	volumes  Volumes
	settings Settings
}

// write names the pods that have stopped and have no volume mounted here. It says whether
// the API server answered.
func (r receipts) write(ctx context.Context) (reached bool) {
	doc := r.journal.Report()
	mounted, _ := r.volumes.Remaining() // without the table, each pod's unmount has failed
	receipt := nodespec.Receipt{BootID: doc.Shutdown.BootID, Time: time.Now().UTC().Truncate(time.Second), Pods: []string{}}
	for _, p := range doc.Pods {
		if proven(p) && mounted[p.UID] == "" && api.ResultOf(p.Steps, api.Unmount) != api.Failed {
			receipt.Pods = append(receipt.Pods, p.UID)
		}
	}
	slices.Sort(receipt.Pods)

	err := r.cluster.WriteReceipt(ctx, receipt)
	first := !r.journal.Status().Done(api.Receipt)
	if err == nil || first {
		r.journal.Step("", api.Receipt, err, fmt.Sprintf("named %d stopped pod(s) on the Node", len(receipt.Pods)))
	}
	if err := r.settings.receiptFile().SaveWithin(ctx, receipt); err != nil {
		r.settings.Log.Error("cannot save the receipt", zap.Error(err))
	}
	return !errors.Is(err, kube.ErrUnreachable)
}

// writeAhead comes before a wave that takes the API server down, which is also the last
// chance to publish the report in this boot.
func (r receipts) writeAhead(ctx context.Context) {
	if r.write(ctx) {
		publishInTime(ctx, r.cluster, r.journal.Report(), r.settings.Log)
	}
}
