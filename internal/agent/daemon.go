package agent

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/agent/trigger"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/fence"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/systemd"
)

// Daemon runs this node's agent, and a new one after each reload.
type Daemon struct {
	Source config.Source
	NewLog func(level string) (*zap.Logger, error)
}

// Run returns nil once ctx has ended. If it fails, it leaves no lock behind.
func (d Daemon) Run(ctx context.Context) error {
	lock, takeover := trigger.InheritLock(), &fence.Takeover{}
	defer takeover.Leave()
	for {
		a, err := d.start()
		if err == nil {
			if a.coverage.logind != nil {
				a.coverage.logind.Lock = lock
			} else if err := lock.Release(); err != nil {
				a.log.Warn("cannot release logind's lock", zap.Error(err))
			}
			takeover.Resume(ctx, a.host.Services, a.settings.RunDir)
			if a.coverage.takeover = takeover; !a.settings.ReplacesKubelet() {
				takeover.End(ctx, a.host.Services)
			}
			err = a.Run(ctx)
		}
		if err != nil {
			return errors.Join(err, lock.Release())
		} else if ctx.Err() != nil {
			return nil // this is how the daemon is stopped
		}
	}
}

// start falls back on the last valid settings if the present ones do not start an agent.
func (d Daemon) start() (a *Agent, err error) {
	s, refused := d.read()
	if refused == nil {
		a, refused = d.open(s)
	}
	if refused != nil {
		if s, err = d.Source.LastValid(); err == nil {
			a, err = d.open(s)
		}
		if err != nil {
			return nil, refused
		}
		a.log.Error("running on the last valid settings", zap.Error(refused))
	} else if a.listeners.control != nil { // a second agent does not speak for the node
		if err := d.Source.Remember(s); err != nil {
			a.log.Warn("cannot save the settings as the last valid ones", zap.Error(err))
		}
	}
	a.refused, a.readSettings = refused, d.read
	return a, nil
}

// read also checks what the settings point at.
func (d Daemon) read() (*config.Settings, error) {
	s, err := d.Source.Read()
	if err != nil {
		return nil, err
	}
	if err := kube.CheckKubeconfig(s.Identity.Kubeconfig); err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", s.Identity.Kubeconfig, err)
	}
	s.RuntimeEndpoint, err = FindRuntime(s)
	return s, err
}

// open returns an agent for this machine. Its Run closes the connections.
func (d Daemon) open(s *config.Settings, adjust ...func(*Host)) (a *Agent, err error) {
	log, err := d.NewLog(s.LogLevel)
	if err != nil {
		return nil, err
	}
	client, err := runtime.Dial(s.RuntimeEndpoint)
	if err != nil {
		return nil, err
	}
	manager := &systemd.Manager{Address: s.BusAddress}
	disconnect := func() {
		manager.Close()
		_ = client.Close()
	}
	host, err := ThisHost(s, client, manager, log)
	if err == nil {
		for _, f := range adjust {
			f(&host)
		}
		a, err = New(s, client, host, log)
	}
	if err != nil {
		disconnect()
		return nil, err
	}
	a.disconnect = disconnect
	return a, nil
}
