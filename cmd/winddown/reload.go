package main

import (
	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/config"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "reload",
		Short:  `What "systemctl reload winddown" runs`,
		Hidden: true,
		Args:   cobra.NoArgs,
	}
	source := sourceFor(cmd, config.DefaultPath, "run-dir")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		running, err := source().LastValid()
		if err != nil {
			running, _ = source().Read() // the agent says what is wrong with the file
		}
		return clientOf(running).Reload(cmd.Context())
	}
	return cmd
}
