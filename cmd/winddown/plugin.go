package main

import (
	"github.com/spf13/cobra"

	"github.com/winddown-dev/winddown/internal/kube"
)

func credentialPluginCommand() *cobra.Command {
	return &cobra.Command{
		Use:                kube.PluginCommand + " ROOT COMMAND [ARG...]",
		Short:              "Run the kubelet's credential plugin in the node's root, for an agent in a pod",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE:               func(_ *cobra.Command, args []string) error { return kube.ExecPlugin(args[0], args[1], args[2:]) },
	}
}
