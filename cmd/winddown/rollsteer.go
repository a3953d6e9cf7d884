package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/desk"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/internal/render"
)

func rollSubcommands(credentials *reader.Query) []*cobra.Command {
	on := func(use, short string, run func(*output, *desk.Desk, *resource.Roll) error) *cobra.Command {
		cmd := &cobra.Command{Use: use + " [NAME]", Short: short, Args: cobra.MaximumNArgs(1)}
		out := outputFor(cmd)
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			d, err := desk.New(*credentials)
			if err != nil {
				return err
			}
			r, err := d.Find(cmd.Context(), cmp.Or(args...))
			if err != nil {
				return err
			}
			return run(out, d, r)
		}
		return cmd
	}
	steer := func(use, short string, change func(*resource.Roll)) *cobra.Command {
		return on(use, short, func(out *output, d *desk.Desk, r *resource.Roll) error {
			r, err := d.Steer(out.cmd.Context(), r, change)
			if err != nil {
				return err
			}
			return out.writeRoll(r)
		})
	}
	var watch bool
	status := on("status", "Show how far a roll has come", func(out *output, d *desk.Desk, r *resource.Roll) error {
		if watch {
			return out.followRoll(d, r)
		}
		return out.printRoll(r)
	})
	status.Flags().BoolVarP(&watch, "watch", "w", false, "follow it until it ends or halts")
	return []*cobra.Command{
		status,
		steer("pause", "Have no further node go down", func(r *resource.Roll) { r.Spec.Paused = true }),
		steer("resume", "Have a roll go on that is paused or has halted", func(r *resource.Roll) { r.Spec.Paused, r.Spec.ResumedHalt = false, r.Status.Halts }),
		steer("cancel", "End a roll, once the nodes that are down are back", func(r *resource.Roll) { r.Spec.Cancelled = true }),
	}
}

// printRoll ends the command by what has come of the roll so far.
func (o *output) printRoll(r *resource.Roll) error {
	switch err, s := o.writeRoll(r), r.Status; {
	case err != nil:
		return err
	case s.Phase == resource.RollInvalid:
		return errors.New("the roll cannot go on: " + s.Message)
	case s.Phase == resource.RollHalted, s.Phase == resource.RollCancelled, s.Count(resource.NodePassedOver)+s.Count(resource.NodeFailed) > 0:
		return errResult
	default:
		return nil
	}
}

// followRoll returns once the roll is over, or needs a person.
func (o *output) followRoll(d *desk.Desk, r *resource.Roll) error {
	out := o.cmd.OutOrStdout()
	live := render.NewLiveRoll(out, terminalRows(out))
	r, err := d.Follow(o.cmd.Context(), r, func(r *resource.Roll) (done bool, err error) {
		if done = r.Status.Phase.IsOver() || r.Status.Phase == resource.RollHalted || r.Status.Phase == resource.RollInvalid; !o.json() {
			err = live.Update(r, done)
		}
		return done, err
	}, func(err error) {
		live.Clear()
		say(o.cmd, "cannot read the roll, and keeps trying: "+err.Error())
	})
	if err != nil {
		return o.unfinished(err)
	}
	return o.printRoll(r)
}

// unfinished ends the command for a roll that exists. The exit code of an error would say that it had not begun.
func (o *output) unfinished(err error) error {
	say(o.cmd, err.Error())
	return errResult
}

func (o *output) writeRoll(r *resource.Roll) error {
	r.APIVersion, r.Kind, r.ManagedFields = resource.GroupVersion.String(), "Roll", nil
	return write(o, r, nil, render.Roll, nil)
}
