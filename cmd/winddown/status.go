package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/report/render"
	"github.com/winddown-dev/winddown/probes"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show this node's pods and the readiness of each address",
		Args:  cobra.NoArgs,
	}
	settings, out := settingsFor(cmd, config.DefaultPath, "listen"), outputFor(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "print again on every change")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		w := cmd.OutOrStdout()
		err := clientOf(settings).Addresses(cmd.Context(), *watch, func(table probes.Addresses) error {
			switch {
			case out.json() && *watch:
				return json.NewEncoder(w).Encode(table)
			case out.json():
				return render.JSON(w, table)
			case *watch:
				defer fmt.Fprintln(w)
			}
			return render.Addresses(w, table)
		})
		if *watch && cmd.Context().Err() != nil {
			return nil //nolint:nilerr // an interrupt is how a watch ends
		}
		return err
	}
	return cmd
}
