// Package agent is the daemon: it keeps the node's pods and addresses up to date,
// serves them over HTTP, and turns triggers into shutdowns.
//
// It touches its listeners, its lock file, logind's lock and systemd's notify socket.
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

	"github.com/winddown-dev/winddown/internal/agent/history"
	"github.com/winddown-dev/winddown/internal/agent/podreconciler"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/web"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/systemd"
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
	node         *shutdown.Node
	manager      *shutdown.Manager
	history      *history.History
	terminations *prometheus.HistogramVec
	verdict      *verdict
	inhibitor    *inhibitor // nil unless it enforces on a host with a bus

	tcp, control net.Listener
	enforcerLock *os.File

	lastTurn  atomic.Pointer[time.Time]
	runtimeUp atomic.Bool
	refreshed chan struct{}

	mu       sync.Mutex
	pods     []inventory.Pod
	stopping map[string]int // by UID: how many "winddown stop" are at work on the pod
}

// New returns an agent that listens already. Run releases what it holds.
func New(s *config.Settings, client *runtime.Client, host Host, log *zap.Logger) (*Agent, error) {
	a := &Agent{settings: s, host: host, log: log, stopping: map[string]int{}, refreshed: make(chan struct{}, 1)}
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
	a.node = shutdown.NewNode(client, s, log)
	a.node.Pods, a.node.Host = a.otherPods, host.Host
	if host.Processes != nil {
		a.node.Processes = host.Processes
	}
	a.history, a.terminations, a.verdict = history.Load(s.StateDir, log), newTerminationsMetric(), newVerdict(log)
	a.manager = shutdown.NewManager(a.node, s.Mode == config.Enforce)
	if s.Mode == config.Enforce && host.Logind != nil {
		a.inhibitor = &inhibitor{agent: a, settled: make(chan struct{})}
	}
	a.lastTurn.Store(new(time.Now()))
	return a, nil
}

func (a *Agent) otherPods(ctx context.Context) ([]inventory.Pod, error) {
	pods, err := a.inventory.Refresh(ctx)
	return a.spareOwn(pods), err
}

// spareOwn leaves out the agent's own pod, which has to see the shutdown through.
func (a *Agent) spareOwn(pods []inventory.Pod) []inventory.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p inventory.Pod) bool { return p.UID() == a.settings.Identity.PodUID })
}

// Addr is the address of the agent's TCP listener.
func (a *Agent) Addr() string { return a.tcp.Addr().String() }

// Run serves until ctx ends. That never stops a pod.
func (a *Agent) Run(ctx context.Context) error {
	defer a.closeListeners()
	defer a.table.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	a.log.Info("starting", zap.String("mode", a.settings.Mode), zap.String("listen", a.Addr()))

	var wg sync.WaitGroup
	wg.Go(func() { a.node.Exits.Run(ctx) })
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
	wg.Go(func() { a.podReconciler().Run(ctx) })
	if a.host.Logind != nil {
		wg.Go(func() { a.superviseUnit(ctx) })
	}
	if a.inhibitor != nil {
		wg.Go(func() { a.inhibitor.run(ctx) })
	}
	wg.Wait()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

func (a *Agent) podReconciler() *podreconciler.Reconciler {
	return &podreconciler.Reconciler{
		Handovers: a.node.Handovers(), Running: a.snapshot, Changed: a.refreshed, Log: a.log,
		ShuttingDown: func() bool { return a.manager.Current() != nil },
		Listed: func() []*corev1.Pod {
			pods, _ := a.host.Specs.API()
			return pods
		},
	}
}

// superviseUnit reports readiness only once the lock has been tried for, so that
// a reboot right after "systemctl start" is covered.
func (a *Agent) superviseUnit(ctx context.Context) {
	var err error
	if a.inhibitor == nil {
		err = dropStoredLock()
	} else {
		select {
		case <-a.inhibitor.settled:
		case <-ctx.Done():
		}
	}
	if err := errors.Join(err, systemd.Ready(), systemd.Watchdog(ctx, a.healthy)); err != nil {
		a.log.Warn("cannot talk to systemd", zap.Error(err))
	}
}

// healthy is false only for what a restart would mend, which a missing runtime
// or API server is not.
func (a *Agent) healthy() bool {
	return time.Since(*a.lastTurn.Load()) < stalledAfter && !a.manager.Overdue()
}

// problemLog logs a lasting problem once, and its end.
type problemLog struct {
	log            *zap.Logger
	failed, mended string
	last           string
}

func (p *problemLog) note(err error) {
	switch {
	case err != nil && err.Error() != p.last:
		p.log.Warn(p.failed, zap.Error(err))
		p.last = err.Error()
	case err == nil && p.last != "":
		p.log.Info(p.mended)
		p.last = ""
	}
}
