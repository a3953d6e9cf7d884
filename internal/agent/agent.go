// Package agent is the daemon: it keeps the node's pods and addresses up to date,
// serves them over HTTP, and turns triggers into shutdowns.
//
// It touches its listeners, its lock file and systemd's notify socket.
// Pods it changes only through packages shutdown and podreconciler.
package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/agent/podreconciler"
	"github.com/winddown-dev/winddown/internal/agent/trigger"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/node/fence"
	"github.com/winddown-dev/winddown/internal/node/history"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/internal/web"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/runtime"
)

// stalledAfter is how long the loop may fail to turn before the agent counts as hung.
const stalledAfter = 30 * time.Second

// Agent is one node's daemon.
type Agent struct {
	settings     *config.Settings
	host         Host
	log          *zap.Logger
	inventory    *inventory.Inventory
	table        *probes.Table
	manager      *shutdown.Manager
	history      *history.History
	terminations *prometheus.HistogramVec
	diagnosis    diagnosisCache
	logind       *trigger.Logind // nil unless it enforces on a host with a bus
	ready        chan struct{}   // closes once logind's lock has been tried for

	// A Daemon sets these. refused is why the agent runs on the last valid settings.
	refused      error
	readSettings func() (*config.Settings, error)
	disconnect   func()

	// takeover lasts from one reload to the next, as a Daemon replaces it with its own.
	takeover *fence.Takeover
	handOff  sync.Mutex
	leaving  bool // under handOff: the agent is stopping, and takes nothing over any more
	// uncovered is what the last check of logind found wrong.
	uncovered atomic.Pointer[error]

	// reportedVersion is the kubelet's, as the Node last had it.
	reportedVersion atomic.Pointer[string]
	// nextReplaces means that the agent after a reload goes on with the takeover.
	reloading, nextReplaces atomic.Bool
	reloads                 chan struct{}

	tcp, control net.Listener
	enforcerLock *os.File

	lastTurn  atomic.Pointer[time.Time]
	runtimeUp atomic.Bool
	refreshed chan struct{}
	// reportChanged receives after a shutdown has begun, or been undone.
	reportChanged chan struct{}

	verdicts *verdicts
	// rebooting is held for a "winddown reboot", which outlives its request but not ended.
	rebooting sync.Mutex
	ended     <-chan struct{}

	mu       sync.Mutex
	pods     []inventory.Pod
	stopping map[string]int // by UID: how many "winddown stop" are at work on the pod
}

// New returns an agent that listens already. Run releases what it holds.
func New(s *config.Settings, client *runtime.Client, host Host, log *zap.Logger) (*Agent, error) {
	a := &Agent{
		settings: s, host: host, log: log, stopping: map[string]int{}, disconnect: func() {}, takeover: &fence.Takeover{},
		refreshed: make(chan struct{}, 1), reloads: make(chan struct{}, 1), ready: make(chan struct{}), reportChanged: make(chan struct{}, 1),
		verdicts: &verdicts{ask: host.Check, scraped: make(chan struct{}, 1)},
	}
	if err := a.listen(); err != nil {
		a.closeListeners()
		return nil, err
	}
	var execer probes.Execer
	if s.ExecProbes {
		execer = client
	}
	a.table = probes.NewTable(execer)
	a.inventory = inventory.New(client, host.Specs, log)
	a.host.Containers, a.host.Pods = podstop.NewContainers(client, s.RunDir, log), a.otherPods
	if host.Processes != nil {
		a.host.Containers.Processes = host.Processes
	}
	a.history, a.terminations = history.Load(s.StateDir, log), newTerminationsMetric()
	a.diagnosis.problems = problemLog{log: log, failed: "cannot examine the node", recovered: "examined the node"}
	a.manager = shutdown.NewManager(a.host.Host, shutdown.Settings{
		Policy: s.ShutdownPolicy(), Predict: findings.OfShutdown, Enforce: s.Mode == config.Enforce, Resume: !s.InPod(), Release: s.Releases(), StateDir: s.StateDir, RunDir: s.RunDir, Log: log,
	})
	if s.Mode == config.Enforce && host.Logind != nil {
		a.logind = a.logindTrigger()
	}
	a.lastTurn.Store(new(time.Now()))
	return a, nil
}

func (a *Agent) otherPods(ctx context.Context) ([]inventory.Pod, error) {
	pods, err := a.inventory.Refresh(ctx)
	return a.withLearned(a.spareOwn(pods)), err
}

// spareOwn leaves out the agent's own pod, which has to see the shutdown through.
func (a *Agent) spareOwn(pods []inventory.Pod) []inventory.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p inventory.Pod) bool { return p.UID() == a.settings.Identity.PodUID })
}

// Addr is the address of the agent's TCP listener.
func (a *Agent) Addr() string { return a.tcp.Addr().String() }

// Run serves until ctx ends or a reload is accepted. That never stops a pod.
func (a *Agent) Run(ctx context.Context) error {
	defer a.disconnect()
	defer a.closeListeners()
	defer a.table.Close()
	stopped := ctx.Done()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx)) // the agent has to outlast giveBack
	defer cancel(nil)
	a.log.Info("starting", zap.String("mode", a.settings.Mode), zap.String("listen", a.Addr()))

	a.ended = ctx.Done()
	resumed := a.manager.Current()

	var wg sync.WaitGroup
	wg.Go(func() { a.resumeReboot(ctx, resumed) })
	wg.Go(func() { a.host.Containers.Exits.Run(ctx) })
	wg.Go(func() { a.observe(ctx) })
	wg.Go(func() { a.manager.Run(ctx) })
	wg.Go(func() { cancel(web.Serve(ctx, a.tcp, nil, a.publicRoutes())) })
	if a.control != nil {
		wg.Go(func() { cancel(web.Serve(ctx, a.control, nil, a.controlRoutes())) })
	}
	if a.host.Watch != nil {
		wg.Go(func() { a.host.Watch.Run(ctx) })
		wg.Go(func() { a.learn(ctx) })
	}
	if a.host.Publish != nil && a.settings.Mode == config.Enforce {
		wg.Go(func() { a.publish(ctx) })
		wg.Go(func() { a.presence().keep(ctx) })
		wg.Go(func() { a.publishReports(ctx) })
	}
	if a.host.Check != nil && a.settings.CheckInterval > 0 && a.settings.Mode == config.Enforce {
		wg.Go(func() { a.verdicts.keep(ctx, a.settings.CheckInterval, a.log) })
	}
	if a.settings.Notice != config.NoNotice && a.settings.Mode == config.Enforce {
		wg.Go(func() { a.followNotices(ctx) })
	}
	wg.Go(func() { a.podReconciler().Run(ctx) })
	if a.host.Logind != nil {
		wg.Go(func() { a.superviseUnit(ctx) })
	}
	if a.logind != nil {
		wg.Go(func() { a.logind.Run(ctx) })
	}
	select {
	case <-a.reloads:
		if !a.nextReplaces.Load() {
			a.giveBack(ctx)
		}
		cancel(nil)
	case <-stopped:
		a.leave(ctx)
		cancel(nil)
	case <-ctx.Done():
	}
	wg.Wait()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

func (a *Agent) podReconciler() *podreconciler.Reconciler {
	return &podreconciler.Reconciler{
		Handovers: a.manager.Handovers(), Running: a.snapshot, Changed: a.refreshed, Log: a.log,
		ShuttingDown: func() bool { return a.manager.Stopping() != nil },
		Listed: func() []*corev1.Pod {
			pods, _ := a.host.Specs.API()
			return pods
		},
	}
}

// healthy is false only for what a restart would fix, which a missing runtime
// or API server is not.
func (a *Agent) healthy() bool {
	return time.Since(*a.lastTurn.Load()) < stalledAfter && !a.manager.Overdue()
}

// problemLog logs a lasting problem once, and its end.
type problemLog struct {
	log               *zap.Logger
	failed, recovered string
	last              string
}

func (p *problemLog) note(err error) {
	switch {
	case err != nil && err.Error() != p.last:
		p.log.Warn(p.failed, zap.Error(err))
		p.last = err.Error()
	case err == nil && p.last != "":
		p.log.Info(p.recovered)
		p.last = ""
	}
}
