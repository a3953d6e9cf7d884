package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/clock"
)

// giveBackTimeout is how long an agent that is ending waits for the kubelet's lock. It
// is less than a pod's grace period.
const giveBackTimeout = 25 * time.Second

// replaceKubelet turns the kubelet's own graceful node shutdown off, but only if the
// agent could stop the pods in its place.
func (a *Agent) replaceKubelet(ctx context.Context) error {
	a.handOff.Lock()
	defer a.handOff.Unlock()
	if a.leaving {
		return errors.New("the agent is stopping")
	} else if _, err := a.inventory.Refresh(ctx); err != nil {
		return err
	} else if err := a.host.CheckFence(ctx); err != nil {
		return err
	}
	p, err := a.host.Kubelet(ctx)
	if p.PID == 0 {
		return cmp.Or(err, errors.New("its process was not found"))
	}
	if err = a.takeover.Begin(ctx, a.host.Services, a.settings.RunDir, p.Unit); err == nil {
		a.log.Info("restarting the kubelet without its graceful node shutdown", zap.String("unit", p.Unit))
	}
	return err
}

// leave gives the kubelet its shutdown back only if the agent is known to be stopped for
// good. Each giving back restarts the kubelet, which costs requests.
func (a *Agent) leave(ctx context.Context) {
	if a.host.StoppedForGood != nil && a.host.StoppedForGood(ctx) {
		a.giveBack(ctx)
	}
}

// giveBack returns once the kubelet has its own shutdown again. Until then the agent
// covers the node, and sees a shutdown through that the system begins meanwhile.
func (a *Agent) giveBack(ctx context.Context) {
	a.handOff.Lock()
	a.leaving = true
	a.handOff.Unlock()
	if !a.takeover.End(ctx, a.host.Services) || a.manager.Current() != nil {
		return
	} else if stopping, _ := a.host.System.Stopping(ctx); stopping {
		return
	}
	a.log.Info("giving the kubelet its graceful node shutdown back")
	for end := time.Now().Add(giveBackTimeout); !a.logind.KubeletEnforces(ctx); {
		if run := a.manager.Current(); time.Now().After(end) && (run == nil || run.Finished()) {
			a.log.Warn("the kubelet has not taken logind's lock yet")
			return
		} else if !clock.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}
