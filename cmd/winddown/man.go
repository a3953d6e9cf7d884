//go:build man

package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// The tag keeps a Markdown parser out of the binary that runs on nodes.
func init() { commands = append(commands, manCommand) }

// rootsDefaults stand in for the defaults that depend on who runs the command.
var rootsDefaults = map[string]string{"state-dir": "/var/lib/winddown", "run-dir": "/run/winddown"}

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man DIRECTORY",
		Short:  "Write the man pages",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			root.DisableAutoGenTag = true
			for _, sub := range root.Commands() {
				for name, value := range rootsDefaults {
					if flag := sub.Flags().Lookup(name); flag != nil {
						flag.DefValue = value
						flag.Usage += " (the default is root's)"
					}
				}
			}
			if err := os.MkdirAll(args[0], 0o750); err != nil {
				return err
			}
			return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "winddown", Manual: "winddown manual"}, args[0])
		},
	}
}
