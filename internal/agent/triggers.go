package agent

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/agent/trigger"
	"github.com/winddown-dev/winddown/internal/agent/trigger/cloud"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/fence"
	"github.com/winddown-dev/winddown/internal/problem"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/systemd"
)

// shutdowns is the manager, as triggers use it.
type shutdowns struct{ *shutdown.Manager }

func (s shutdowns) InProgress() bool { return s.Current() != nil }
func (s shutdowns) Cancel()          { s.Manager.Cancel() }

func (s shutdowns) Stopped() bool {
	run := s.Current()
	return run != nil && run.Finished() && s.Joinable()
}

func (s shutdowns) Start(ctx context.Context, request shutdown.Trigger) (<-chan struct{}, error) {
	run, err := s.Manager.Start(ctx, request)
	if err != nil {
		return nil, err
	}
	return run.Done(), nil
}

// coverage is how the agent hears of a shutdown, and whether it or the kubelet then acts.
type coverage struct {
	*core
	observer *observer
	logind   *trigger.Logind // nil unless it enforces on a host with a bus
	ready    chan struct{}   // closes once logind's lock has been tried for
	// uncovered is what the last check of logind found wrong.
	uncovered atomic.Pointer[error]

	// takeover lasts from one reload to the next, as a Daemon replaces it with its own.
	takeover   *fence.Takeover
	takeoverMu sync.Mutex
	leaving    bool // under takeoverMu: the agent is stopping, and takes nothing over any more
}

func newCoverage(shared *core, o *observer) *coverage {
	c := &coverage{core: shared, observer: o, ready: make(chan struct{}), takeover: &fence.Takeover{}}
	if c.settings.Mode == config.Enforce && c.host.Logind != nil {
		c.logind = c.logindTrigger()
	}
	return c
}

// logindTrigger reports readiness only once it has tried for the lock, so that a
// reboot right after "systemctl start" is covered.
func (c *coverage) logindTrigger() *trigger.Logind {
	problems := problem.Log{Logger: c.log, Failed: "not covering logind's shutdowns", Recovered: "covering logind's shutdowns"}
	ready := sync.OnceFunc(func() { close(c.ready) })
	l := &trigger.Logind{
		Dial:      func(ctx context.Context) (trigger.Bus, error) { return c.host.Logind(ctx) },
		Lock:      &trigger.Lock{},
		DeadMan:   &trigger.DeadMan{Timers: c.host.Timers, File: state.File[string](filepath.Join(c.settings.RunDir, "unlock.json"))},
		Shutdowns: shutdowns{c.manager}, System: c.host.System, Budget: c.settings.Policy.Budget, RebootTimeout: c.settings.RebootTimeout, Power: c.power(), RaiseLimit: c.host.RaiseLimit, Log: c.log,
		Checked: func(problem error) {
			c.uncovered.Store(&problem)
			if problems.Note(problem); problem != nil {
				c.setStatus("Not covering logind's shutdowns: " + problem.Error())
			} else {
				c.setStatus("Ready to stop this node's pods")
			}
			ready()
		},
	}
	if c.settings.ReplacesKubelet() {
		l.TakeOver = c.replaceKubelet
	}
	return l
}

// power takes the period of a kubelet that was replaced for what its owner knows of the machine.
func (c *coverage) power() trigger.Power {
	return trigger.Power{Deadline: c.settings.PoweroffDeadline, Guess: func() time.Duration {
		if c.settings.ReplacesKubelet() {
			if own, err := c.host.KubeletConfig(); err == nil && own.On() {
				return own.Total()
			}
		}
		return c.host.PowerOffTime
	}}
}

func (c *coverage) followNotices(ctx context.Context) {
	problems := problem.Log{Logger: c.log, Failed: "not covering the cloud's termination notices", Recovered: "covering the cloud's termination notices"}
	notices, err := cloud.New(c.settings.Notice, c.settings.NoticeURL, c.settings.NoticePeriod)
	if problems.Note(err); err == nil {
		notice := trigger.Notice{Cloud: notices, Shutdowns: shutdowns{c.manager}, Budget: c.settings.Policy.Budget, MayEnforce: c.mayEnforce, Checked: problems.Note}
		notice.Run(ctx)
	}
}

// superviseUnit tells systemd that the agent is ready, and then that it is healthy.
func (c *coverage) superviseUnit(ctx context.Context) {
	if c.logind == nil {
		c.setStatus("Observing")
	} else {
		select {
		case <-c.ready:
		case <-ctx.Done():
		}
	}
	if err := errors.Join(systemd.Ready(), systemd.Watchdog(ctx, c.observer.healthy)); err != nil {
		c.log.Warn("cannot talk to systemd", zap.Error(err))
	}
}

func (c *coverage) setStatus(status string) {
	if c.refused != nil {
		status += ". On the last valid settings, because of: " + c.refused.Error()
	}
	_ = systemd.Status(strings.ReplaceAll(status, "\n", "; ")) // the log has it too
}

// mayEnforce says why the agent may not stop the pods now. The kubelet's own graceful node
// shutdown is no obstacle before it has begun, since a paused kubelet runs no hook.
func (c *coverage) mayEnforce(ctx context.Context) error {
	switch {
	case c.settings.Mode != config.Enforce:
		return errors.New(`the agent only observes: set "mode: enforce" in its config or its chart, or start it with --mode enforce`)
	case c.logind != nil && c.logind.KubeletIsStopping(ctx):
		return trigger.ErrKubeletEnforces
	default:
		return nil
	}
}

func (c *coverage) triggerSystemStop(ctx context.Context) error {
	power := c.power()
	power.Returns = c.host.Rebooting != nil && c.host.Rebooting(ctx)
	return trigger.SystemStop(ctx, shutdowns{c.manager}, c.host.System, c.settings.Policy.Budget, power)
}

func (c *coverage) systemStop(ctx context.Context, w http.ResponseWriter, _ struct{}) error {
	if c.logind != nil && c.manager.Current() == nil && (c.logind.ObserveOnly() || c.logind.KubeletEnforces(ctx)) {
		return trigger.ErrKubeletEnforces
	} else if err := c.mayEnforce(ctx); err != nil {
		return err
	} else if err := c.triggerSystemStop(ctx); err != nil {
		return err
	}
	doc, _ := c.lastReport() // the pods are stopped even if a full disk has lost the report
	send(w, doc)
	return nil
}

func (c *coverage) lockStatus() api.LockStatus {
	switch {
	case c.settings.Mode != config.Enforce:
		return api.LockStatus{Detail: "the agent only observes"}
	case c.logind == nil:
		return api.LockStatus{Detail: "the agent has no way to logind"}
	}
	lock := api.LockStatus{Held: c.logind.Held(), LimitSeconds: api.SecondsOf(c.logind.Limit())}
	if problem := c.uncovered.Load(); problem != nil && *problem != nil {
		lock.Detail = (*problem).Error()
	}
	return lock
}
