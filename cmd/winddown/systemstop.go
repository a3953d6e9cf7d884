package main

import (
	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
)

func systemStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "system-stop",
		Short:  "What winddown-shutdown.service runs as it stops",
		Hidden: true,
		Args:   cobra.NoArgs,
	}
	source := sourceFor(cmd, config.DefaultPath)
	cmd.Run = func(cmd *cobra.Command, _ []string) {
		if err := (agent.Daemon{Source: source(), NewLog: newLog}).SystemStop(cmd.Context()); err != nil {
			say(cmd, "not stopping pods: "+err.Error()) // the unit has not failed for that
		}
	}
	return cmd
}
