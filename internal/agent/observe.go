package agent

import (
	"context"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/agent/podreconciler"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/history"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/problem"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/runtime"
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
	// stalledAfter is how long the loop may fail to turn before the agent counts as hung.
	stalledAfter = 30 * time.Second
)

// observer knows the node's pods, and their addresses.
type observer struct {
	*core
	inventory *inventory.Inventory
	table     *probes.Table
	history   *history.History

	lastLoop  atomic.Pointer[time.Time]
	runtimeUp atomic.Bool
	refreshed chan struct{}
	// reportChanged receives after a shutdown has begun, or been undone.
	reportChanged chan struct{}

	mu       sync.Mutex
	pods     []inventory.Pod
	stopping map[string]int // by UID: how many "winddown stop" are at work on the pod
}

func newObserver(c *core, client *runtime.Client) *observer {
	var execer probes.Execer
	if c.settings.ExecProbes {
		execer = client
	}
	o := &observer{
		core: c, inventory: inventory.New(client, c.host.Specs, c.log), table: probes.NewTable(execer), history: history.Load(c.settings.StateDir, c.log),
		refreshed: make(chan struct{}, 1), reportChanged: make(chan struct{}, 1), stopping: map[string]int{},
	}
	o.lastLoop.Store(new(time.Now()))
	return o
}

// observe keeps the pods, the table and the cache on disk up to date.
func (o *observer) observe(ctx context.Context) {
	runtimeLog := problem.Log{Logger: o.log, Failed: "cannot reach the container runtime", Recovered: "reached the container runtime"}
	cacheLog := problem.Log{Logger: o.log, Failed: "cannot cache the pods' specs", Recovered: "cached the pods' specs"}
	lastChange, lastFreed := time.Now(), time.Time{}
	for ctx.Err() == nil {
		began := time.Now()
		err := o.refresh(ctx)
		if ctx.Err() == nil {
			runtimeLog.Note(err)
		}
		rest := min(restFactor*time.Since(began), refreshInterval)
		cacheLog.Note(o.inventory.Save())
		prepared := o.prepareSignals(ctx)
		o.lastLoop.Store(new(time.Now()))

		settled := err == nil && prepared && time.Since(lastChange) > recordLag
		if settled && time.Since(lastFreed) >= sweepInterval && o.manager.Current() == nil { // give back what the listing took
			debug.FreeOSMemory()
			lastFreed = time.Now()
		}
		if o.awaitChange(ctx, rest, settled) {
			lastChange = time.Now()
		}
	}
}

// awaitChange returns when the next refresh is due, which is not before rest has
// passed, and says whether a change was reported.
func (o *observer) awaitChange(ctx context.Context, rest time.Duration, settled bool) bool {
	var apiChanged <-chan struct{}
	if o.host.Watch != nil {
		apiChanged = o.host.Watch.Changed()
	}
	for rested := time.Now().Add(rest); clock.Sleep(ctx, busyInterval) && time.Now().Before(rested); {
		if o.busy() {
			o.updateTable()
		}
	}
	runtimeChanged, live := o.host.Containers.Exits.Changed()
	interval := refreshInterval
	if o.busy() {
		interval = 0
	} else if live && settled {
		interval = sweepInterval
	}
	select {
	case <-runtimeChanged:
		return true
	case <-apiChanged:
	case <-o.manager.Changed():
		clock.Nudge(o.reportChanged)
	case <-time.After(interval):
	case <-ctx.Done():
	}
	return false
}

// prepareSignals takes a second at most, so that the loop keeps turning, and is
// false if that was not enough.
func (o *observer) prepareSignals(ctx context.Context) bool {
	if o.host.Processes == nil || o.manager.Stopping() != nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	o.host.Processes.Prepare(ctx, inventory.RunningIDs(o.snapshot()))
	return ctx.Err() == nil
}

// refresh keeps the last pods if it fails: containers outlive a runtime's restart.
func (o *observer) refresh(ctx context.Context) error {
	pods, err := o.inventory.Refresh(ctx)
	if err == nil {
		o.mu.Lock()
		o.pods = pods
		o.mu.Unlock()
	}
	clock.Nudge(o.refreshed)
	o.updateTable()
	o.runtimeUp.Store(err == nil)
	return err
}

func (o *observer) updateTable() {
	run := o.manager.Current()
	o.mu.Lock()
	defer o.mu.Unlock()
	own, inPod := inventory.Find(o.pods, o.settings.Identity.PodUID)
	probed := make([]probes.Pod, len(o.pods))
	for i, pod := range o.pods {
		probed[i] = pod.Probed(o.stopping[pod.UID()] > 0 || (run != nil && api.Pending.Before(run.Pod(pod.UID()).State)))
		probed[i].OffNode = inPod && !own.Spec.Spec.HostNetwork
	}
	o.table.Update(probed)
}

func (o *observer) busy() bool {
	run := o.manager.Stopping()
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.stopping) > 0 || (run != nil && len(o.pods) > 0 && !run.Finished())
}

func (o *observer) snapshot() []inventory.Pod {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pods
}

func (o *observer) otherPods(ctx context.Context) ([]inventory.Pod, error) {
	pods, err := o.inventory.Refresh(ctx)
	return o.withLearned(o.spareOwn(pods)), err
}

// spareOwn leaves out the agent's own pod, which has to see the shutdown through.
func (o *observer) spareOwn(pods []inventory.Pod) []inventory.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p inventory.Pod) bool { return p.UID() == o.settings.Identity.PodUID })
}

// healthy is false only for what a restart would fix, which a missing runtime
// or API server is not.
func (o *observer) healthy() bool {
	return time.Since(*o.lastLoop.Load()) < stalledAfter && !o.manager.Overdue()
}

func (o *observer) podReconciler() *podreconciler.Reconciler {
	return &podreconciler.Reconciler{
		Handovers: o.manager.Handovers(), Running: o.snapshot, Changed: o.refreshed, Log: o.log,
		ShuttingDown: func() bool { return o.manager.Stopping() != nil },
		Listed: func() []*corev1.Pod {
			pods, _ := o.host.Specs.API()
			return pods
		},
	}
}

// withLearned gives pods the durations that their past has taught.
func (o *observer) withLearned(pods []inventory.Pod) []inventory.Pod {
	pods = slices.Clone(pods)
	for i := range pods {
		pods[i].Spec, pods[i].Learned = o.history.Apply(pods[i].Spec)
	}
	return pods
}

// markStopping shows pods as terminating for as long as the request is open,
// so that the mark cannot outlive the command that is stopping them.
func (o *observer) markStopping(ctx context.Context, w http.ResponseWriter, uids []string) error {
	mark := func(delta int) {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, uid := range uids {
			if o.stopping[uid] += delta; o.stopping[uid] == 0 {
				delete(o.stopping, uid)
			}
		}
	}
	mark(1)
	o.updateTable()
	send(w, true)
	<-ctx.Done()
	_ = o.refresh(context.WithoutCancel(ctx)) // to see what the command has done; the loop reports a failure
	mark(-1)
	o.updateTable()
	return nil
}
