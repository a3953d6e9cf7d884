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
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/problem"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/internal/web"
	"github.com/winddown-dev/winddown/runtime"
)

// core is what all parts of an agent share.
type core struct {
	settings *config.Settings
	host     Host
	log      *zap.Logger
	manager  *shutdown.Manager
	// refused is why the agent runs on the last valid settings. A Daemon sets it.
	refused error
}

// Agent is one node's daemon. It starts its parts, and ends them.
type Agent struct {
	*core
	listeners *listeners
	observer  *observer
	learner   *learner
	coverage  *coverage
	verdicts  *verdicts
	examiner  *examiner
	rebooter  *rebooter
	server    *server

	// A Daemon sets these.
	readSettings func() (*config.Settings, error)
	disconnect   func()

	// nextReplaces means that the agent after a reload goes on with the takeover.
	nextReplaces atomic.Bool
	reloads      chan struct{}
}

// New returns an agent that listens already. Run releases what it holds.
func New(s *config.Settings, client *runtime.Client, host Host, log *zap.Logger) (*Agent, error) {
	c := &core{settings: s, host: host, log: log}
	a := &Agent{core: c, listeners: &listeners{core: c}, verdicts: &verdicts{ask: host.Check, scraped: make(chan struct{}, 1)}, disconnect: func() {}, reloads: make(chan struct{}, 1)}
	if err := a.listeners.listen(); err != nil {
		a.listeners.close()
		return nil, err
	}
	a.observer = newObserver(c, client)
	c.host.Containers, c.host.Pods = podstop.NewContainers(client, s.RunDir, log), a.observer.otherPods
	if host.Processes != nil {
		c.host.Containers.Processes = host.Processes
	}
	c.manager = shutdown.NewManager(c.host.Host, shutdown.Settings{
		Policy: s.ShutdownPolicy(), Predict: findings.OfShutdown, Enforce: s.Mode == config.Enforce, Resume: !s.InPod(), Release: s.Releases(), StateDir: s.StateDir, RunDir: s.RunDir, Log: log,
	})
	a.learner, a.coverage = newLearner(c, a.observer), newCoverage(c, a.observer)
	a.examiner = &examiner{core: c, observer: a.observer, coverage: a.coverage, verdicts: a.verdicts, problems: problem.Log{Logger: log, Failed: "cannot examine the node", Recovered: "examined the node"}}
	a.rebooter = &rebooter{core: c, coverage: a.coverage}
	a.server = &server{core: c, observer: a.observer, learner: a.learner, coverage: a.coverage, verdicts: a.verdicts, examiner: a.examiner}
	return a, nil
}

// Addr is the address of the agent's TCP listener.
func (a *Agent) Addr() string { return a.listeners.tcp.Addr().String() }

// Run serves until ctx ends or a reload is accepted. That never stops a pod.
func (a *Agent) Run(ctx context.Context) error {
	defer a.disconnect()
	defer a.listeners.close()
	defer a.observer.table.Close()
	stopped := ctx.Done()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx)) // the agent has to outlast giveBack
	defer cancel(nil)
	a.log.Info("starting", zap.String("mode", a.settings.Mode), zap.String("listen", a.Addr()))

	a.rebooter.ended = ctx.Done()
	resumed := a.manager.Current()

	var wg sync.WaitGroup
	wg.Go(func() { a.rebooter.resumeReboot(ctx, resumed) })
	wg.Go(func() { a.host.Containers.Exits.Run(ctx) })
	wg.Go(func() { a.observer.observe(ctx) })
	wg.Go(func() { a.manager.Run(ctx) })
	wg.Go(func() { cancel(web.Serve(ctx, a.listeners.tcp, nil, a.server.publicRoutes())) })
	if a.listeners.control != nil {
		wg.Go(func() { cancel(web.Serve(ctx, a.listeners.control, nil, a.controlRoutes())) })
	}
	if a.host.Watch != nil {
		wg.Go(func() { a.host.Watch.Run(ctx) })
		wg.Go(func() { a.learner.learn(ctx) })
	}
	if a.host.Publish != nil && a.settings.Mode == config.Enforce {
		p := &publisher{a.core, a.observer}
		wg.Go(func() { p.publish(ctx) })
		wg.Go(func() { a.coverage.signOfLife().keep(ctx) })
		wg.Go(func() { p.publishReports(ctx) })
	}
	if a.host.Answer != nil && a.listeners.control != nil && a.settings.Mode == config.Enforce {
		wg.Go(func() { a.rebooter.orders().follow(ctx) })
	}
	if a.host.Check != nil && a.settings.CheckInterval > 0 && a.settings.Mode == config.Enforce {
		wg.Go(func() { a.verdicts.keep(ctx, a.settings.CheckInterval, a.log) })
	}
	if a.settings.Notice != config.NoNotice && a.settings.Mode == config.Enforce {
		wg.Go(func() { a.coverage.followNotices(ctx) })
	}
	wg.Go(func() { a.observer.podReconciler().Run(ctx) })
	if a.host.Logind != nil {
		wg.Go(func() { a.coverage.superviseUnit(ctx) })
	}
	if a.coverage.logind != nil {
		wg.Go(func() { a.coverage.logind.Run(ctx) })
	}
	select {
	case <-a.reloads:
		if !a.nextReplaces.Load() {
			a.coverage.giveBack(ctx)
		}
		cancel(nil)
	case <-stopped:
		a.coverage.leave(ctx)
		cancel(nil)
	case <-ctx.Done():
	}
	wg.Wait()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

func (c *core) lastReport() (api.Document, error) {
	if run := c.manager.Stopping(); run != nil {
		return run.Report(), nil
	}
	return shutdown.LastReport(c.settings.StateDir).Load()
}
