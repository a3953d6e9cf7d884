package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show the last shutdown: planned beside actual",
		Args:  cobra.NoArgs,
	}
	settings, out := settingsFor(cmd, config.DefaultPath, "state-dir"), outputFor(cmd, "html")
	cmd.RunE = func(*cobra.Command, []string) error {
		doc, err := shutdown.LastReport(settings.StateDir).Load()
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("no shutdown has been recorded in %s", settings.StateDir)
		} else if err != nil {
			return err
		}
		return out.print(doc)
	}
	return cmd
}
