package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/roll"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

func rebootCommand() *cobra.Command {
	return endCommand(api.Reboot, "Reboot this node once that is safe")
}

func poweroffCommand() *cobra.Command {
	return endCommand(api.Poweroff, "Power this node off once that is safe")
}

// rebootRun is one run of either command.
type rebootRun struct {
	agent.Reboot
	client agent.Client
	out    *output
	// turn is the latest, and end the message that says why the node stays up.
	turn     journal.Turn
	end      agent.Progress
	stopping bool
	harm     []api.HarmID
}

func endCommand(then api.Cause, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   string(then),
		Short: short,
		Long: `Checks what a ` + string(then) + ` would break, waits for this node's turn, for replacements,
for running Jobs and for operators, has the agent stop the pods, and hands over to
systemd. It needs the controller, and can be run on many nodes at once.

If something would break for good, or the turn does not come within --timeout, it
leaves the node as it was and exits 1.`,
		Args: cobra.NoArgs,
	}
	r := rebootRun{Reboot: agent.Reboot{Then: then, Timeout: roll.DefaultTimeout}, out: outputFor(cmd)}
	settings := settingsFor(cmd, config.DefaultPath, "run-dir")
	cmd.Flags().Var(config.Duration(&r.Timeout, 0), "timeout", "how long to wait for this node's turn, replacements, Jobs and operators, counted from the queue's last progress")
	cmd.Flags().StringSliceVar(&r.Accept, "accept", nil, "go ahead despite the finding with this `ID`; may be repeated")
	cmd.Flags().BoolVar(&r.Force, "force", false, "skip the check and the turn, and override disruption budgets")
	dryRun := cmd.Flags().Bool("dry-run", false, "print the check, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkAccepted(r.Accept); err != nil {
			return err
		} else if r.client = clientOf(settings); !*dryRun {
			return r.run(cmd)
		}
		doc, err := r.client.Check(cmd.Context(), agent.CheckRequest{OfCommand: true})
		if err != nil {
			return agentError{err}
		}
		return r.out.printCheck(doc.Accepting(r.Accept))
	}
	return cmd
}

func (r *rebootRun) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	err := r.out.follow(func(each func(api.Document) error) error { return r.follow(ctx, each) })
	switch {
	case ctx.Err() != nil && r.stopping:
		return fmt.Errorf(`the %s goes on in the agent: "winddown resume" calls it off`, r.Then)
	case ctx.Err() != nil:
		return errors.New("interrupted, and the node is left as it was")
	case err != nil && !errors.Is(err, errResult):
		return err
	case r.end.Error == "" && len(r.harm) > 0:
		say(cmd, fmt.Sprintf("the %s is now in systemd's hands, and has caused harm: %s", r.Then, api.JoinHarm(r.harm)))
		return nil
	case r.end.Error == "":
		say(cmd, fmt.Sprintf("the %s is now in systemd's hands", r.Then))
		return nil
	case !r.end.Refused:
		return agentError{errors.New(r.end.Error)}
	case r.turn.Check != nil && !r.turn.Check.Safe:
		_ = r.out.printCheck(api.NewRebootCheck(*r.turn.Check)) // the refusal is the result
	}
	say(cmd, r.end.Error)
	return errResult
}

// follow says each new reason for waiting once, and hands the reports to each. It returns
// errResult if there were none.
func (r *rebootRun) follow(ctx context.Context, each func(api.Document) error) error {
	err := r.client.Reboot(ctx, r.Reboot, func(p agent.Progress) error {
		switch {
		case p.Report != nil:
			r.stopping, r.harm = true, p.Report.KindsOfHarm()
			return each(*p.Report)
		case p.Turn == nil:
			r.end = p
		default:
			if p.Turn.Stage.IsAwaited() && p.Turn.Message != "" && p.Turn.Message != r.turn.Message {
				say(r.out.cmd, strings.ToLower(string(p.Turn.Stage))+": "+p.Turn.Message)
			}
			r.turn = *p.Turn
		}
		return nil
	})
	if err == nil && !r.stopping {
		return errResult
	}
	return err
}
