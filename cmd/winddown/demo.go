package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/examples"
	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/demo"
	"github.com/winddown-dev/winddown/internal/render"
	"github.com/winddown-dev/winddown/probes"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Shut a node down that exists only in memory; needs no root and no cluster",
		Args:  cobra.NoArgs,
	}
	settings := settingsFor(cmd, "", "budget", "settle", "replace")
	input, out := inputFor(cmd, "the node's pods, in place of the example"), outputFor(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(input.Paths) == 0 {
			cmd.SetIn(strings.NewReader(examples.Node))
			input.Paths = []string{"-"}
		}
		set, err := load(cmd, *input)
		if err != nil {
			return err
		}
		for _, pod := range set.Pods {
			pod.Spec.NodeName = "" // wherever they ran, they now share one node
		}
		ctx := cmd.Context()
		return demo.Run(ctx, *settings, set.Specs(), func(node agent.Client) error {
			if !out.json() {
				if err := node.Addresses(ctx, false, func(t probes.Addresses) error { return render.Addresses(cmd.OutOrStdout(), t) }); err != nil {
					return err
				}
				fmt.Fprint(cmd.OutOrStdout(), "\nShutting the node down.\n")
			}
			return out.follow(func(each func(api.Document) error) error {
				return node.StopAll(ctx, agent.StopAll{Hold: time.Minute}, each)
			})
		})
	}
	return cmd
}
