package shutdown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// workOf returns the containers whose exit codes decide whether pod succeeded.
func (r *Run) workOf(pod inventory.Pod) []report.Container {
	return slices.DeleteFunc(r.ledger.pod(pod.UID()).Containers, func(c report.Container) bool {
		return c.Role == string(ordering.Sidecar) || c.Role == string(ordering.Ephemeral)
	})
}

// awaitWork reports whether CRI showed those containers exited before ctx ended.
func (r *Run) awaitWork(ctx context.Context, pod inventory.Pod) bool {
	for slices.ContainsFunc(r.workOf(pod), func(c report.Container) bool {
		if c.EndAt == nil {
			return true
		}
		status, err := r.node.Runtime.Status(ctx, pod.Latest[c.Name])
		return err != nil || status.Running
	}) {
		if !clock.Sleep(ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}

// guardJob keeps a Job that was interrupted from counting as succeeded, which
// it would if its containers exited 0 on the signal.
func (r *Run) guardJob(ctx context.Context, pod inventory.Pod) {
	interrupted := slices.DeleteFunc(r.workOf(pod), func(c report.Container) bool { return c.PreStop == nil && c.SignalAt == nil })
	guarded := slices.ContainsFunc(r.ledger.pod(pod.UID()).Steps, func(s report.Step) bool { return s.Phase == report.Release && s.Result == report.Done })
	if !podspec.IsJob(pod.Spec) || len(interrupted) == 0 || guarded {
		return
	}
	if pod.Object != "" && r.node.Cluster.Fail(ctx, pod.Ref()) == nil {
		r.step(pod.UID(), report.Release, nil, "failed as disrupted, for its Job to run it again")
		return
	}
	// Without the record of a clean exit, the kubelet fails the pod or runs the
	// container again. No other record is ever removed.
	var errs []error
	for _, c := range interrupted {
		if id, ok := pod.Latest[c.Name]; ok && (c.ExitCode == nil || *c.ExitCode == 0 || *c.ExitCode == runtime.ExitUnknown) {
			errs = append(errs, r.node.Runtime.RemoveContainer(ctx, id))
		}
	}
	err := errors.Join(errs...)
	if err != nil {
		err = fmt.Errorf("its Job may count it as succeeded: %w", err)
	}
	r.step(pod.UID(), report.Release, err, "left the runtime no record of a clean exit, so its Job does not count it as succeeded")
}
