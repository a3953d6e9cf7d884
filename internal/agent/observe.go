package agent

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/probes"
)

const (
	// The runtime is listed at each change that it reports, and at sweepInterval.
	// refreshInterval applies while it reports none, and for recordLag after one,
	// as CRI shows a change later than containerd tells of it.
	sweepInterval   = 15 * time.Second
	refreshInterval = time.Second
	recordLag       = 3 * time.Second
	// busyInterval applies while pods are being stopped, and between two changes.
	busyInterval = 100 * time.Millisecond
	// restFactor keeps refreshes to a small share of the time on a crowded node.
	restFactor = 30
)

// observe keeps the pods, the table and the cache on disk up to date.
func (a *Agent) observe(ctx context.Context) {
	runtimeLog := problemLog{log: a.log, failed: "cannot reach the container runtime", recovered: "reached the container runtime"}
	cacheLog := problemLog{log: a.log, failed: "cannot cache the pods' specs", recovered: "cached the pods' specs"}
	lastChange, lastFreed := time.Now(), time.Time{}
	for ctx.Err() == nil {
		began := time.Now()
		err := a.refresh(ctx)
		if ctx.Err() == nil {
			runtimeLog.note(err)
		}
		rest := min(restFactor*time.Since(began), refreshInterval)
		cacheLog.note(a.inventory.Save())
		prepared := a.prepareSignals(ctx)
		a.lastTurn.Store(new(time.Now()))

		settled := err == nil && prepared && time.Since(lastChange) > recordLag
		if settled && time.Since(lastFreed) >= sweepInterval && a.manager.Current() == nil { // give back what the listing took
			debug.FreeOSMemory()
			lastFreed = time.Now()
		}
		if a.awaitChange(ctx, rest, settled) {
			lastChange = time.Now()
		}
	}
}

// awaitChange returns when the next refresh is due, which is not before rest has
// passed, and says whether a change was reported.
func (a *Agent) awaitChange(ctx context.Context, rest time.Duration, settled bool) bool {
	var apiChanged <-chan struct{}
	if a.host.Watch != nil {
		apiChanged = a.host.Watch.Changed()
	}
	for rested := time.Now().Add(rest); clock.Sleep(ctx, busyInterval) && time.Now().Before(rested); {
		if a.busy() {
			a.updateTable()
		}
	}
	runtimeChanged, live := a.host.Containers.Exits.Changed()
	interval := refreshInterval
	if a.busy() {
		interval = 0
	} else if live && settled {
		interval = sweepInterval
	}
	select {
	case <-runtimeChanged:
		return true
	case <-apiChanged:
	case <-a.manager.Changed():
		clock.Nudge(a.reportChanged)
	case <-time.After(interval):
	case <-ctx.Done():
	}
	return false
}

// prepareSignals takes a second at most, so that the loop keeps turning, and is
// false if that was not enough.
func (a *Agent) prepareSignals(ctx context.Context) bool {
	if a.host.Processes == nil || a.manager.Stopping() != nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	a.host.Processes.Prepare(ctx, inventory.RunningIDs(a.snapshot()))
	return ctx.Err() == nil
}

// refresh keeps the last pods if it fails: containers outlive a runtime's restart.
func (a *Agent) refresh(ctx context.Context) error {
	pods, err := a.inventory.Refresh(ctx)
	if err == nil {
		a.mu.Lock()
		a.pods = pods
		a.mu.Unlock()
	}
	clock.Nudge(a.refreshed)
	a.updateTable()
	a.runtimeUp.Store(err == nil)
	return err
}

func (a *Agent) updateTable() {
	run := a.manager.Current()
	a.mu.Lock()
	defer a.mu.Unlock()
	own, inPod := inventory.Find(a.pods, a.settings.Identity.PodUID)
	probed := make([]probes.Pod, len(a.pods))
	for i, pod := range a.pods {
		probed[i] = pod.Probed(a.stopping[pod.UID()] > 0 || (run != nil && api.Pending.Before(run.Pod(pod.UID()).State)))
		probed[i].OffNode = inPod && !own.Spec.Spec.HostNetwork
	}
	a.table.Update(probed)
}

func (a *Agent) busy() bool {
	run := a.manager.Stopping()
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.stopping) > 0 || (run != nil && len(a.pods) > 0 && !run.Finished())
}

func (a *Agent) snapshot() []inventory.Pod {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pods
}
