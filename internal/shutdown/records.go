package shutdown

import (
	"context"
	"errors"
	"time"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// The runtime's records may lag behind the containers' processes by recordTimeout.
// After recordPatience, containerd gives up on an exit, and then catches up on one
// at a time. That is not waited for without need.
const (
	recordTimeout  = 2 * time.Minute
	recordPatience = 10 * time.Second
)

var errNoRecord = resultError{errors.New("its containers have ended, but the runtime is behind with its records"), report.Unconfirmed}

// needsRecord is false if only the receipt depends on it, and the system is going down.
func (r *Run) needsRecord(ctx context.Context, pod inventory.Pod) bool {
	return !r.goingDown() || pod.Source == inventory.FromRuntime || podspec.IsJob(pod.Spec) || podspec.HasPersistentVolume(pod.Spec) ||
		(r.releasable(pod) && r.immovable(ctx, pod, true) == nil)
}

func (r *Run) awaitRecords(ctx context.Context, pod inventory.Pod, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, instance := range pod.Running {
		if r.node.Exits.AwaitRecord(ctx, instance.ID) != nil {
			return false
		}
	}
	return true
}

// idle returns nil once CRI shows nothing running in pod, whose graph has been
// run. No other proof of an exit counts.
func (r *Run) idle(ctx context.Context, pod inventory.Pod) error {
	if !r.awaitRecords(ctx, pod, recordPatience) && (!r.needsRecord(ctx, pod) || !r.awaitRecords(ctx, pod, recordTimeout)) {
		return errNoRecord
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	for _, id := range pod.Sandboxes {
		if err := r.node.Runtime.Idle(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// recordExits adds the codes that the direct path does not see, and the containers
// that ended before their turn or while the agent was down.
func (r *Run) recordExits(ctx context.Context, uid string, ids map[string]string) {
	for _, c := range r.ledger.pod(uid).Containers {
		if c.ExitCode != nil && *c.ExitCode != runtime.ExitUnknown {
			continue
		}
		status, err := runtime.Status{ExitCode: runtime.ExitUnknown}, error(nil)
		if id, ok := ids[c.Name]; ok {
			status, err = r.node.Runtime.Status(ctx, id)
		}
		switch {
		case err != nil || status.Running:
		case c.EndAt != nil:
			r.write(entry{Pod: uid, Exit: &exitNote{c.Name, status.ExitCode}})
		default:
			end := ordering.Event{Container: c.Name, Kind: ordering.Ended, At: status.FinishedAt.Sub(r.start), ExitCode: status.ExitCode}
			if end.At < -r.request.Budget || end.At > r.now() { // it is unknown, or the clock has been set
				end.At = r.now()
			}
			end.At = max(0, end.At)
			r.ledger.write(entry{Pod: uid, Event: &end})
		}
	}
}
