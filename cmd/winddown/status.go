package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/render"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the agent's mode, lock, fence and shutdown, and each address's readiness",
		Args:  cobra.NoArgs,
	}
	settings, out := settingsFor(cmd, config.DefaultPath, "listen"), outputFor(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "print again on every change")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		w := cmd.OutOrStdout()
		err := clientOf(settings).Status(cmd.Context(), *watch, func(status agent.Status) error {
			switch {
			case out.json() && *watch:
				return json.NewEncoder(w).Encode(status)
			case out.json():
				return render.JSON(w, status)
			case *watch:
				defer fmt.Fprintln(w)
			}
			return errors.Join(render.Status(w, status.AgentStatus), render.Addresses(w, status.Addresses))
		})
		if *watch && cmd.Context().Err() != nil {
			return nil //nolint:nilerr // an interrupt is how a watch ends
		}
		return err
	}
	return cmd
}
