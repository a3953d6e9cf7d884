package shutdown

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

// workOf returns, by name, the IDs of the containers whose exit codes decide whether
// pod succeeded.
func workOf(pod inventory.Pod) map[string]string {
	work := maps.Clone(pod.Latest)
	for c, role := range podspec.Containers(pod.Spec) {
		if role == ordering.Sidecar || role == ordering.Ephemeral {
			delete(work, c.Name)
		}
	}
	return work
}

// awaitWork reports whether CRI showed those containers exited before ctx ended.
func (r *Run) awaitWork(ctx context.Context, pod inventory.Pod) bool {
	for name, id := range workOf(pod) {
		for r.ledger.pod(pod.UID()).runs(name) {
			if !clock.Sleep(ctx, 50*time.Millisecond) {
				return false
			}
		}
		if r.node.Exits.AwaitRecord(ctx, id) != nil {
			return false
		}
	}
	return true
}

// guardJob keeps a Job that was interrupted from counting as succeeded, which
// it would if its containers exited 0 on the signal.
func (r *Run) guardJob(ctx context.Context, pod inventory.Pod) {
	p := r.ledger.pod(pod.UID())
	if !podspec.IsJob(pod.Spec) || p.result(report.Release) == report.Done {
		return
	}
	var interrupted []string
	for name, id := range workOf(pod) {
		if c := p.container(name); r.node.marked(id) || (c != nil && (c.PreStop != nil || c.SignalAt != nil)) {
			interrupted = append(interrupted, id)
		}
	}
	if len(interrupted) == 0 {
		return
	}
	if pod.Object != "" && r.node.Cluster.Fail(ctx, pod.Ref()) == nil {
		r.step(pod.UID(), report.Release, nil, "failed as disrupted, for its Job to run it again")
		return
	}
	// Without the record of a clean exit, the kubelet fails the pod or runs the
	// container again. No other record is ever removed.
	var errs []error
	for _, id := range interrupted {
		status, err := r.node.Runtime.Status(ctx, id)
		if err != nil && r.node.Runtime.Await(ctx) == nil {
			status, err = r.node.Runtime.Status(ctx, id)
		}
		if err == nil && (status.Running || status.ExitCode == 0) {
			err = r.node.Runtime.RemoveContainer(ctx, id)
		}
		errs = append(errs, err)
	}
	err := errors.Join(errs...)
	if err != nil {
		err = fmt.Errorf("its Job may count it as succeeded: %w", err)
	}
	r.step(pod.UID(), report.Release, err, "left the runtime no record of a clean exit, so its Job does not count it as succeeded")
}
