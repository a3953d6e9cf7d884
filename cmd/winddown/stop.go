package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/manifest"
)

type stopOptions struct {
	agent.StopAll
	all      bool
	input    *manifest.Input
	settings *config.Settings
	out      *output
}

func stopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop NAMESPACE/NAME... | stop --all",
		Short: "Stop some pods in order, or all of this node's",
		Long: `Stops the named pods of this node, once they have handed over. Beside a live
kubelet it withdraws and evicts them, and otherwise it stops them over CRI.

With --all, has the agent carry the node's whole shutdown out, without the
power-off. The node stays fenced until "winddown resume", a reboot or --hold.`,
	}
	o := stopOptions{
		StopAll:  agent.StopAll{Hold: 10 * time.Minute},
		settings: settingsFor(cmd, config.DefaultPath, "runtime-endpoint", "kubeconfig", "node-name", "pod-manifest-path", "state-dir", "run-dir", "settle", "signal-path"),
		input:    inputFor(cmd, "the pods' specs, where there is no API server"),
		out:      outputFor(cmd),
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "shut the whole node down")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "print the plan, and stop nothing")
	cmd.Flags().BoolVar(&o.Force, "force", false, "with --all, override disruption budgets")
	cmd.Flags().Var(config.Duration(&o.Hold, 0), "hold", "with --all, how long the node stays fenced")
	cmd.Flags().Var(config.Duration(&o.Deadline, time.Second), "deadline", "with --all, how long the machine has left; grace periods are cut to fit")
	cmd.MarkFlagsMutuallyExclusive("all", "filename")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		switch {
		case o.all == (len(names) > 0):
			return errors.New("name pods as NAMESPACE/NAME, or give --all")
		case !o.all && o.Deadline > 0:
			return errors.New("--deadline applies to --all only")
		case o.all:
			return o.stopAll(cmd)
		default:
			return o.stopPods(cmd, names)
		}
	}
	return cmd
}

// printDryRun ends the command as the real stop would end, if that would be refused.
func (o *stopOptions) printDryRun(plan api.Document, refusal error) error {
	if err := o.out.print(plan); err != nil || refusal == nil {
		return err
	}
	say(o.out.cmd, "without --dry-run, the stop would be refused: "+refusal.Error())
	return errResult
}

func (o *stopOptions) stopAll(cmd *cobra.Command) error {
	ctx, client := cmd.Context(), clientOf(o.settings)
	if o.DryRun {
		return client.StopAll(ctx, o.StopAll, func(plan api.Document) error {
			var refusal error
			if slices.ContainsFunc(plan.Findings, func(f api.Finding) bool { return f.ID == agent.Refused }) {
				refusal = errors.New("see the finding " + agent.Refused)
			}
			return o.printDryRun(plan, refusal)
		})
	}
	var cancelled bool
	err := o.out.follow(func(each func(api.Document) error) error {
		return client.StopAll(ctx, o.StopAll, func(doc api.Document) error {
			cancelled = doc.Shutdown.Outcome == api.Cancelled
			return each(doc)
		})
	})
	if ctx.Err() != nil {
		return errors.New(`the shutdown goes on in the agent: "winddown resume" calls it off`)
	}
	if cancelled {
		say(cmd, `the shutdown was cancelled, as by "winddown resume", and the agent is giving the pods back to the kubelet`)
	} else if err == nil || errors.Is(err, errResult) {
		say(cmd, fmt.Sprintf(`the node stays fenced for %s, or until "winddown resume" or a reboot`, o.Hold))
	}
	return err
}
