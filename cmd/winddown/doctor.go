package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/report/render"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/systemd"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say whether this node will shut down gracefully; changes nothing",
		Args:  cobra.NoArgs,
	}
	settings := settingsFor(cmd, config.DefaultPath, "runtime-endpoint", "kubeconfig", "node-name", "pod-manifest-path", "state-dir", "run-dir", "bus-address")
	out, verdict := outputFor(cmd, "sarif"), failOnFor(cmd)
	var patient doctor.Patient
	cmd.Flags().StringVar(&patient.Root, "root", "", "read the files of another tree, such as an image, and ask nothing that runs")
	cmd.Flags().StringVar(&patient.KubeletConfig, "kubelet-config", "", "the KubeletConfiguration (default: found)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		manager := &systemd.Manager{Address: settings.BusAddress}
		defer manager.Close()
		var client *runtime.Client
		defer func() {
			if client != nil {
				_ = client.Close()
			}
		}()
		if patient.Root == "" {
			if patient.Root, err = settings.NodeRoot(); err != nil {
				return err
			}
			patient.Live = &doctor.Live{
				Logind: func(ctx context.Context) (*systemd.Logind, error) {
					return systemd.DialLogind(ctx, settings.BusAddress)
				},
				UnitActive: manager.Active,
				Agent:      clientOf(settings).Describe,
				Pods: func(ctx context.Context) (pods doctor.Pods, err error) {
					if client, err = dialRuntime(settings); err != nil {
						return pods, err
					}
					return podsToExamine(ctx, settings, client)
				},
			}
		}
		d, err := doctor.Examine(cmd.Context(), patient)
		if err != nil {
			return err
		}
		return verdict(d.Findings, write(out, d, d.Findings, render.Diagnosis, nil))
	}
	return cmd
}

func podsToExamine(ctx context.Context, s *config.Settings, client *runtime.Client) (doctor.Pods, error) {
	api, sources := sourcesOnce(ctx, s)
	listed, _ := sources.API()
	running, err := inventory.New(client, sources, zap.NewNop()).Refresh(ctx)
	pods := doctor.Pods{Running: running, Listed: listed, NodeNotReady: api.NodeNotReady(ctx), Process: client.Process}
	if client.PID() == 0 {
		pods.Process = func(context.Context, string) (runtime.Process, error) {
			return runtime.Process{}, errors.New("the runtime's processes are in another PID namespace")
		}
	}
	return pods, err
}
