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
func (c *coverage) replaceKubelet(ctx context.Context) error {
	c.takeoverMu.Lock()
	defer c.takeoverMu.Unlock()
	if c.leaving {
		return errors.New("the agent is stopping")
	} else if _, err := c.observer.inventory.Refresh(ctx); err != nil {
		return err
	} else if err := c.host.CheckFence(ctx); err != nil {
		return err
	}
	p, err := c.host.Kubelet(ctx)
	if p.PID == 0 {
		return cmp.Or(err, errors.New("its process was not found"))
	}
	if err = c.takeover.Begin(ctx, c.host.Services, c.settings.RunDir, p.Unit); err == nil {
		c.log.Info("restarting the kubelet without its graceful node shutdown", zap.String("unit", p.Unit))
	}
	return err
}

// leave gives the kubelet its shutdown back only if the agent is known to be stopped for
// good. Each giving back restarts the kubelet, which costs requests.
func (c *coverage) leave(ctx context.Context) {
	if c.host.StoppedForGood != nil && c.host.StoppedForGood(ctx) {
		c.giveBack(ctx)
	}
}

// giveBack returns once the kubelet has its own shutdown again. Until then the agent
// covers the node, and sees a shutdown through that the system begins meanwhile.
func (c *coverage) giveBack(ctx context.Context) {
	c.takeoverMu.Lock()
	c.leaving = true
	c.takeoverMu.Unlock()
	if !c.takeover.End(ctx, c.host.Services) || c.manager.Current() != nil {
		return
	} else if stopping, _ := c.host.System.Stopping(ctx); stopping {
		return
	}
	c.log.Info("giving the kubelet its graceful node shutdown back")
	for end := time.Now().Add(giveBackTimeout); !c.logind.KubeletEnforces(ctx); {
		if run := c.manager.Current(); time.Now().After(end) && (run == nil || run.Finished()) {
			c.log.Warn("the kubelet has not taken logind's lock yet")
			return
		} else if !clock.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}
