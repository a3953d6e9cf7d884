package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/systemd"
)

func systemStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "system-stop",
		Short:  "What winddown-shutdown.service runs as it stops",
		Hidden: true,
		Args:   cobra.NoArgs,
	}
	settings := settingsFor(cmd, config.DefaultPath)
	// A config that was broken since the agent read it must not cost the shutdown.
	loadConfig := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if err := loadConfig(cmd, args); err != nil {
			say(cmd, "warning: "+err.Error())
		}
		return nil
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		manager := &systemd.Manager{Address: settings.BusAddress}
		defer manager.Close()
		if stopping, err := manager.Stopping(cmd.Context()); err != nil || !stopping {
			return err
		}
		if err := systemStop(cmd.Context(), settings); err != nil {
			say(cmd, "not stopping pods: "+err.Error()) // the unit has not failed for that
		}
		return nil
	}
	return cmd
}

// systemStop has the agent stop the pods. systemd restarts no unit while the
// system is stopping, so if the agent dies in the middle, this process finishes the job.
func systemStop(ctx context.Context, s *config.Settings) error {
	client := clientOf(s)
	_, err := client.SystemStop(ctx)
	if !errors.Is(err, agent.ErrUnreachable) || !shutdown.InProgress(s.RunDir) {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel(nil)
	s.Mode, s.Listen = config.Enforce, "127.0.0.1:0"
	wg.Go(func() {
		time.Sleep(200 * time.Millisecond) // a dying process closes its socket before it lets go of its lock
		cancel(fmt.Errorf("take over from the agent: %w", runAgent(ctx, s)))
	})
	for errors.Is(err, agent.ErrUnreachable) {
		select {
		case <-time.After(100 * time.Millisecond):
			_, err = client.SystemStop(ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}
