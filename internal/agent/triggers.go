package agent

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/agent/trigger"
	"github.com/winddown-dev/winddown/internal/agent/trigger/cloud"
	"github.com/winddown-dev/winddown/internal/config"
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

// logindTrigger reports readiness only once it has tried for the lock, so that a
// reboot right after "systemctl start" is covered.
func (a *Agent) logindTrigger() *trigger.Logind {
	problems := problemLog{log: a.log, failed: "not covering logind's shutdowns", recovered: "covering logind's shutdowns"}
	ready := sync.OnceFunc(func() { close(a.ready) })
	l := &trigger.Logind{
		Dial:      func(ctx context.Context) (trigger.Bus, error) { return a.host.Logind(ctx) },
		Lock:      &trigger.Lock{},
		DeadMan:   &trigger.DeadMan{Timers: a.host.Timers, File: state.File[string](filepath.Join(a.settings.RunDir, "unlock.json"))},
		Shutdowns: shutdowns{a.manager}, System: a.host.System, Budget: a.settings.Policy.Budget, RebootTimeout: a.settings.RebootTimeout, Power: a.power(), RaiseLimit: a.host.RaiseLimit, Log: a.log,
		Checked: func(problem error) {
			a.uncovered.Store(&problem)
			if problems.note(problem); problem != nil {
				a.setStatus("Not covering logind's shutdowns: " + problem.Error())
			} else {
				a.setStatus("Ready to stop this node's pods")
			}
			ready()
		},
	}
	if a.settings.ReplacesKubelet() {
		l.TakeOver = a.replaceKubelet
	}
	return l
}

// power takes the period of a kubelet that was replaced for what its owner knows of the machine.
func (a *Agent) power() trigger.Power {
	return trigger.Power{Deadline: a.settings.PoweroffDeadline, Guess: func() time.Duration {
		if a.settings.ReplacesKubelet() {
			if own, err := a.host.KubeletConfig(); err == nil && own.On() {
				return own.Total()
			}
		}
		return a.host.PowerOffTime
	}}
}

func (a *Agent) followNotices(ctx context.Context) {
	problems := problemLog{log: a.log, failed: "not covering the cloud's termination notices", recovered: "covering the cloud's termination notices"}
	notices, err := cloud.New(a.settings.Notice, a.settings.NoticeURL, a.settings.NoticePeriod)
	if problems.note(err); err == nil {
		notice := trigger.Notice{Cloud: notices, Shutdowns: shutdowns{a.manager}, Budget: a.settings.Policy.Budget, MayEnforce: a.mayEnforce, Checked: problems.note}
		notice.Run(ctx)
	}
}

// superviseUnit tells systemd that the agent is ready, and then that it is healthy.
func (a *Agent) superviseUnit(ctx context.Context) {
	if a.logind == nil {
		a.setStatus("Observing")
	} else {
		select {
		case <-a.ready:
		case <-ctx.Done():
		}
	}
	if err := errors.Join(systemd.Ready(), systemd.Watchdog(ctx, a.healthy)); err != nil {
		a.log.Warn("cannot talk to systemd", zap.Error(err))
	}
}

func (a *Agent) setStatus(status string) {
	if a.refused != nil {
		status += ". On the last valid settings, because of: " + a.refused.Error()
	}
	_ = systemd.Status(strings.ReplaceAll(status, "\n", "; ")) // the log has it too
}

// mayEnforce says why the agent may not stop the pods now. The kubelet's own graceful node
// shutdown is no obstacle before it has begun, since a paused kubelet runs no hook.
func (a *Agent) mayEnforce(ctx context.Context) error {
	switch {
	case a.settings.Mode != config.Enforce:
		return errors.New("the agent only observes: start it with --mode enforce")
	case a.logind != nil && a.logind.KubeletIsStopping(ctx):
		return trigger.ErrKubeletEnforces
	default:
		return nil
	}
}

func (a *Agent) triggerSystemStop(ctx context.Context) error {
	power := a.power()
	power.Returns = a.host.Rebooting != nil && a.host.Rebooting(ctx)
	return trigger.SystemStop(ctx, shutdowns{a.manager}, a.host.System, a.settings.Policy.Budget, power)
}

func (a *Agent) systemStop(ctx context.Context, w http.ResponseWriter, _ struct{}) error {
	if a.logind != nil && a.manager.Current() == nil && (a.logind.ObserveOnly() || a.logind.KubeletEnforces(ctx)) {
		return trigger.ErrKubeletEnforces
	} else if err := a.mayEnforce(ctx); err != nil {
		return err
	} else if err := a.triggerSystemStop(ctx); err != nil {
		return err
	}
	doc, _ := a.lastReport() // the pods are stopped even if a full disk has lost the report
	send(w, doc)
	return nil
}
