package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/desk"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/internal/render"
	"github.com/winddown-dev/winddown/internal/roll"
)

type rollOptions struct {
	spec                        resource.RollSpec
	limit, window, zone         string
	dryRun, asInstalled, detach bool
	credentials                 reader.Query
	out                         *output
}

func rollCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "roll",
		Short: "Reboot many nodes, as many at a time as their workloads allow",
		Long: `Creates a Roll and follows it. The controller carries it out, so the roll goes on
if this command ends. The first node goes alone. A node that cannot be rebooted
safely is passed over, and one that does not come back halts the roll.

It exits 0 if every node is done, 1 if the roll halted, was cancelled or passed a
node over, and 2 if it could not begin.`,
		Example: `  winddown roll --all-nodes --dry-run
  winddown roll -l pool=web --max-unavailable 3
  winddown roll --if-required --repeat --window "Sat,Sun 02:00-05:00" --time-zone Europe/Berlin`,
		Args: cobra.NoArgs,
	}
	o, f := &rollOptions{out: outputFor(cmd, "html")}, cmd.Flags()
	f.StringSliceVar(&o.spec.Nodes, "node", nil, "reboot this node; may be repeated")
	f.StringVarP(&o.spec.Selector, "selector", "l", "", "reboot the nodes with these labels")
	f.BoolVarP(&o.spec.AllNodes, "all-nodes", "A", false, "reboot every node")
	f.BoolVar(&o.spec.IfRequired, "if-required", false, "reboot only the nodes whose sentinel file asks for it")
	f.StringVar(&o.limit, "max-unavailable", roll.DefaultLimit, "how many nodes may be out at a time, as a number or a percentage of those that match; at least 1")
	f.StringVar((*string)(&o.spec.BootTimeout), "boot-timeout", render.Span(roll.DefaultBootTimeout), "the `duration` in which a node has to be back and recovered, or the roll halts")
	f.StringVar((*string)(&o.spec.Timeout), "timeout", render.Span(roll.DefaultTimeout), "the `duration` for which a node waits while the roll makes no progress, before it is passed over")
	f.StringSliceVar(&o.spec.Accept, "accept", nil, "go ahead despite the finding with this `ID`; may be repeated")
	f.StringVar(&o.window, "window", "", `when nodes may begin to go down, as in "Sat,Sun 02:00-05:00"`)
	f.StringVar(&o.zone, "time-zone", "", `the window's, as in "Europe/Berlin" or "UTC"`)
	f.BoolVar(&o.spec.Repeat, "repeat", false, "pick nodes anew in each window, and never end; implies --detach")
	f.BoolVar(&o.detach, "detach", false, "return once the roll has begun")
	f.BoolVar(&o.dryRun, "dry-run", false, "print the forecast, and change nothing")
	f.BoolVar(&o.asInstalled, "as-installed", false, "with --dry-run, forecast as if each agent and the controller were there")
	bindCredentials(cmd.PersistentFlags(), &o.credentials)
	cmd.MarkFlagsRequiredTogether("window", "time-zone")
	cmd.MarkFlagsMutuallyExclusive("all-nodes", "node")
	cmd.MarkFlagsMutuallyExclusive("all-nodes", "selector")
	cmd.AddCommand(rollSubcommands(&o.credentials)...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return o.run(cmd) }
	return cmd
}

// parse also completes the spec. An empty selector, as from a variable that is not set, never stands for all nodes.
func (o *rollOptions) parse(cmd *cobra.Command) (terms roll.Terms, err error) {
	spec, given := &o.spec, cmd.Flags().Changed
	if err := refuseEmptyNode(cmd, spec.Nodes...); err != nil {
		return terms, err
	}
	switch picksSome := given("node") || given("selector"); {
	case given("selector") && strings.TrimSpace(spec.Selector) == "":
		return terms, errors.New("--selector needs a label")
	case !picksSome && !spec.AllNodes && !spec.IfRequired:
		return terms, errors.New("say which nodes to reboot, with --node, --selector, --all-nodes or --if-required")
	case !o.dryRun && (o.asInstalled || o.out.format == "html"):
		return terms, errors.New("--as-installed and -o html need --dry-run")
	default:
		spec.AllNodes, spec.MaxUnavailable = !picksSome, new(intstr.Parse(o.limit))
	}
	if given("window") {
		if spec.Window, err = roll.ParseWindow(o.window, o.zone); err != nil {
			return terms, fmt.Errorf("--window: %w", err)
		}
	}
	terms, err = roll.Parse(*spec)
	if wrong, ok := errors.AsType[roll.FieldError](err); ok {
		flag := map[string]string{"maxUnavailable": "max-unavailable", "bootTimeout": "boot-timeout"}[wrong.Field]
		err = fmt.Errorf("--%s: %w", cmp.Or(flag, wrong.Field), wrong.Err)
	}
	terms.AsInstalled = o.asInstalled
	return terms, err
}

func (o *rollOptions) run(cmd *cobra.Command) error {
	terms, err := o.parse(cmd)
	if err != nil {
		return err
	}
	d, err := desk.New(o.credentials)
	if err != nil {
		return err
	} else if o.dryRun {
		debug.SetGCPercent(50) // as for "winddown check"
		plan, err := d.Forecast(cmd.Context(), terms)
		if err != nil {
			return fmt.Errorf("cannot forecast the roll: %w", err)
		}
		return o.out.printForecast(plan)
	}
	r, err := d.Begin(cmd.Context(), o.spec, terms)
	if err != nil {
		return fmt.Errorf("the roll cannot begin: %w", err)
	}
	say(cmd, fmt.Sprintf("roll %s goes on without this command, until you run: winddown roll cancel %[1]s", r.Name))
	if r, err = d.Answer(cmd.Context(), r); err != nil {
		return o.out.unfinished(err)
	} else if o.detach || o.spec.Repeat {
		return o.out.printRoll(r)
	}
	return o.out.followRoll(d, r)
}

// printForecast ends the command as the roll would.
func (o *output) printForecast(plan api.RollPlan) error {
	err := write(o, plan, nil, render.RollPlan, func(w io.Writer) error { return render.RollPlanHTML(w, plan) })
	if err == nil && len(plan.Skipped) > 0 {
		return errResult
	}
	return err
}
