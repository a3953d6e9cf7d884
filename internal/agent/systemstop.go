package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/agent/trigger"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/systemd"
)

// watchTimeout is how long a stand-in for the agent waits for the pods' specs, before it goes by the cache.
const watchTimeout = 3 * time.Second

// SystemStop has the agent stop the pods, if the system is stopping. systemd restarts
// no unit then, so this process stands in for an agent that has died or cannot start.
func (d Daemon) SystemStop(ctx context.Context) error {
	present, invalid := d.Source.Read()
	s, err := d.Source.LastValid()
	switch {
	case err != nil:
		s = present
	case invalid != nil:
		invalid = nil
	case present.Mode != config.Enforce: // the owner has since turned enforcing off
		s.Mode = present.Mode
	}
	manager := &systemd.Manager{Address: s.BusAddress}
	defer manager.Close()
	if stopping, err := manager.Stopping(ctx); err != nil || !stopping {
		return err
	}
	if _, err = (Client{RunDir: s.RunDir}).SystemStop(ctx); !errors.Is(err, ErrUnreachable) {
		return err
	}
	if !shutdown.InProgress(s.RunDir) {
		if invalid != nil {
			return invalid
		} else if state, _ := manager.State(ctx, "winddown.service"); state == "inactive" || s.Mode != config.Enforce {
			return errors.New("the agent was stopped, or only observes")
		}
	}
	if err := d.standIn(ctx, s); err != nil {
		return fmt.Errorf("stand in for the agent: %w", err)
	}
	return nil
}

func (d Daemon) standIn(ctx context.Context, s *config.Settings) (err error) {
	clock.Sleep(ctx, 200*time.Millisecond) // a dying process closes its socket before it lets go of its lock
	s.Mode, s.Listen = config.Enforce, "127.0.0.1:0"
	if s.RuntimeEndpoint, err = FindRuntime(s); err != nil {
		return err
	}
	a, err := d.open(s, func(host *Host) { host.Logind = nil }) // logind has stopped waiting
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var runErr error
	var wg sync.WaitGroup
	wg.Go(func() {
		defer cancel()
		runErr = a.Run(ctx)
	})
	err = a.coverage.stopForSystem(ctx)
	cancel()
	wg.Wait()
	return errors.Join(err, runErr)
}

func (c *coverage) stopForSystem(ctx context.Context) error {
	if c.manager.Current() == nil {
		// The kubelet has dropped its lock by now, so only its config shows that it has acted.
		if kubelet, _ := c.host.KubeletConfig(); kubelet.On() && !c.settings.ReplacesKubelet() {
			return trigger.ErrKubeletEnforces
		}
		for deadline := time.Now().Add(watchTimeout); !c.host.Watch.Connected() && time.Now().Before(deadline); {
			if !clock.Sleep(ctx, 50*time.Millisecond) {
				return ctx.Err()
			}
		}
	}
	return c.triggerSystemStop(ctx)
}
