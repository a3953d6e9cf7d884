package main

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/render"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/systemd"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say whether this node will shut down gracefully; changes nothing",
		Args:  cobra.NoArgs,
	}
	source := sourceFor(cmd, config.DefaultPath, "runtime-endpoint", "kubeconfig", "node-name", "pod-manifest-path", "state-dir", "run-dir", "bus-address", "kubelet-unit")
	out, exitFor := outputFor(cmd, "sarif"), failOnFor(cmd)
	var node doctor.Node
	cmd.Flags().StringVar(&node.Root, "root", "", "read the files of another tree, such as an image, and ask nothing that runs")
	cmd.Flags().StringVar(&node.KubeletConfig, "kubelet-config", "", "the KubeletConfiguration (default: found)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		settings, invalid := readOrLastValid(source())
		if errors.Is(invalid, fs.ErrNotExist) {
			return invalid
		}
		manager := &systemd.Manager{Address: settings.BusAddress}
		defer manager.Close()
		if node.Root == "" {
			if node.Root, err = settings.NodeRoot(); err != nil {
				return err
			}
			var client *runtime.Client
			endpoint, noRuntime := agent.FindRuntime(settings)
			if noRuntime == nil {
				client, noRuntime = runtime.Dial(endpoint)
			}
			if noRuntime == nil {
				defer client.Close()
			}
			node.Live = liveNode(settings, manager, client, noRuntime)
			node.Live.ConfigErr = invalid
		}
		d, err := doctor.Examine(cmd.Context(), node)
		if err != nil {
			return err
		}
		return exitFor(d.Findings, write(out, d, d.Findings, render.Diagnosis, nil))
	}
	return cmd
}

// liveNode takes a client, or the reason why there is none.
func liveNode(s *config.Settings, manager *systemd.Manager, client *runtime.Client, noRuntime error) *doctor.Live {
	live := &doctor.Live{
		Logind:     func(ctx context.Context) (*systemd.Logind, error) { return systemd.DialLogind(ctx, s.BusAddress) },
		UnitActive: manager.Active,
		Agent:      clientOf(s).Describe,
		Kubelet:    agent.NewLocator(s, manager).Find, KubeletUnit: s.KubeletUnit,
		Pods: func(ctx context.Context) (doctor.Pods, error) {
			if noRuntime != nil {
				return doctor.Pods{}, noRuntime
			}
			return podsToExamine(ctx, s, client)
		},
	}
	if os.Geteuid() != 0 {
		return live
	}
	live.Runtime = func(ctx context.Context) (err error) {
		if err = noRuntime; err == nil {
			_, _, err = client.Version(ctx)
		}
		return err
	}
	if noRuntime != nil { // the agent cannot start, which is the one thing to fix first
		return live
	}
	if host, err := agent.ThisHost(s, client, manager, zap.NewNop()); err == nil {
		live.Credentials, live.Fence = host.CheckCredentials, host.CheckFence
		live.Controller = func(ctx context.Context) error {
			_, err := clientOf(s).Check(ctx, agent.CheckRequest{})
			return err
		}
	}
	return live
}

func podsToExamine(ctx context.Context, s *config.Settings, client *runtime.Client) (doctor.Pods, error) {
	cluster, sources := sourcesOnce(ctx, s)
	listed, _ := sources.API()
	running, err := inventory.New(client, sources, zap.NewNop()).Refresh(ctx)
	node, unread := cluster.Node(ctx)
	pods := doctor.Pods{Running: running, Listed: listed, NodeNotReady: unread == nil && !nodespec.IsReady(node), Process: client.Process}
	pods.Kubelet = plan.KubeletOf(node.Status.NodeInfo.KubeletVersion)
	if client.PID() == 0 {
		pods.Process = func(context.Context, string) (runtime.Process, error) {
			return runtime.Process{}, errors.New("the runtime's processes are in another PID namespace")
		}
	}
	return pods, err
}
