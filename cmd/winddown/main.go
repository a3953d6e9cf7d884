// Command winddown predicts how the kubelet will stop a pod or a node, and can carry a
// node's shutdown out itself. It has flags and wiring only, one file a command.
//
// It touches the terminal, and leaves the rest to the packages that it wires up.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/render"
)

// errResult ends a command whose output has already said what is wrong.
var errResult = errors.New("see the output")

var commands = []func() *cobra.Command{
	planCommand, checkCommand, rollCommand, rebootCommand, poweroffCommand, doctorCommand, demoCommand, agentCommand, statusCommand, stopCommand,
	resumeCommand, reportCommand, controllerCommand, systemStopCommand, reloadCommand, versionCommand, credentialPluginCommand,
}

func main() { os.Exit(run()) }

// run returns 0 if all is well, 1 for findings or something left running, and 2
// for bad usage, bad input or nothing reachable. After a signal it returns what a
// shell would.
func run() int {
	klog.SetLogger(logr.Discard()) // the libraries' errors are logged where they are handled
	ctrllog.SetLogger(logr.Discard())
	root := &cobra.Command{
		Use:           "winddown",
		Short:         "Predict how pods and nodes stop, and stop them in order",
		Version:       thisBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if filepath.Base(os.Args[0]) == "kubectl-winddown" {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl winddown"}
	}
	for _, command := range commands {
		root.AddCommand(command())
	}

	switch interrupt, err := runUntilInterrupt(root); {
	case interrupt != 0:
		return 128 + int(interrupt)
	case err == nil:
		return 0
	case errors.Is(err, errResult):
		return 1
	default:
		say(root, err.Error()+nextStep(err))
		return 2
	}
}

// agentError is one that the agent has answered with, whose cause doctor can usually name.
type agentError struct{ error }

func (e agentError) Unwrap() error { return e.error }

// nextStep returns a line for the errors that several commands share.
func nextStep(err error) string {
	_, fromAgent := errors.AsType[agentError](err)
	switch unreachable := errors.Is(err, agent.ErrUnreachable); {
	case unreachable && errors.Is(err, fs.ErrPermission):
		return "\nRun this command as root."
	case unreachable:
		return "\nThis command works only on a node whose agent runs. To check that, run: systemctl status winddown"
	case fromAgent:
		return "\nTo see what to change, run: winddown doctor"
	default:
		return ""
	}
}

// say writes to stderr. Its text may quote a user's file.
func say(cmd *cobra.Command, text string) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		lines[i] = render.Plain(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "winddown:", strings.Join(lines, "\n  "))
}
