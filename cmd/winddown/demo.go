package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/examples"
	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/demo"
	"github.com/winddown-dev/winddown/internal/render"
	"github.com/winddown-dev/winddown/probes"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Check and roll a cluster that exists only in memory; needs no root",
		Long: `Checks a cluster of five nodes, and then rolls it with the real controller.

With --one-node, or any other flag, the real agent shuts one node down instead,
and shows each hook and signal.`,
		Args: cobra.NoArgs,
	}
	settings := settingsFor(cmd, "", "budget", "settle", "replace")
	input, out := inputFor(cmd, "the node's pods, in place of the example"), outputFor(cmd)
	cmd.Flags().Bool("one-node", false, "shut one node down, step by step")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().NFlag() == 0 {
			return demoFleet(cmd)
		}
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
		return demo.Node(ctx, *settings, set.Specs(), func(node agent.Client) error {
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

func demoFleet(cmd *cobra.Command) error {
	const limit = 3
	fleet, out := demo.NewFleet(), cmd.OutOrStdout()
	fmt.Fprintf(out, "%s\n\n$ winddown check --all-nodes\n", demo.FleetStory)
	verdicts, err := fleet.Check()
	if err != nil {
		return err
	} else if err := render.RebootCheck(out, verdicts); err != nil {
		return err
	}

	fmt.Fprintf(out, "\n$ winddown roll --all-nodes --max-unavailable %d\n", limit)
	live := render.NewLiveRoll(out, terminalRows(out))
	r, interrupted, err := fleet.Roll(cmd.Context(), limit, func(r *resource.Roll) error { return live.Update(r, r.Status.Phase.IsOver()) })
	if err != nil {
		return err
	} else if err := render.Roll(out, r); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\nServices that had no ready pod at some time: %s.\nTo watch one node's pods stop, run: winddown demo --one-node\n", cmp.Or(strings.Join(interrupted, ", "), "none"))
	return err
}
