package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// orderly names the commands that have something to finish or undo when their context
// is cancelled. Every other command is ended by Ctrl-C or SIGTERM, whatever it is doing.
var orderly = []string{"agent", "controller", "stop", "system-stop", "reboot", "poweroff", "demo", "status"}

// childTimeout is the time in which a cancelled command kills the programs that it started.
const childTimeout = 100 * time.Millisecond

// runUntilInterrupt runs the command line. It returns the signal that cut the command short, if one did.
func runUntilInterrupt(root *cobra.Command) (syscall.Signal, error) {
	signals, done := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cmd, _, _ := root.Find(os.Args[1:]) // ExecuteContext reports an unknown command
	waits := slices.Contains(orderly, cmd.Name()) && cmd.Parent() == root
	go func() { done <- root.ExecuteContext(ctx) }()

	select {
	case err := <-done:
		return 0, err
	case received := <-signals:
		signal.Stop(signals) // a second signal ends the process at once
		if cancel(); waits {
			return 0, <-done
		}
		time.Sleep(childTimeout)
		interrupt, _ := received.(syscall.Signal)
		return interrupt, nil
	}
}
