package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/controller"
	"github.com/winddown-dev/winddown/internal/roll"
)

func controllerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the cluster side: turns, rolls, surges, stranded pods, gates and the guard",
		Args:  cobra.NoArgs,
	}
	var o controller.Options
	f := cmd.Flags()
	f.StringVar(&o.Kubeconfig, "kubeconfig", os.Getenv("KUBECONFIG"), "credentials for the API server (default: the pod's service account)")
	f.StringVar(&o.APIServer, "api-server", "", "the API server's URL, for a pod that is not to depend on the Service kubernetes")
	f.StringVarP(&o.Namespace, "namespace", "n", cmp.Or(os.Getenv("POD_NAMESPACE"), "kube-system"), "where the Lease and the guard's Secret are")
	f.BoolVar(&o.DryRun, "dry-run", false, "log what it would do, give no turns, and write nothing")
	o.Turns.BootTimeout = roll.DefaultBootTimeout
	f.Var(config.Duration(&o.Turns.BootTimeout, time.Second), "boot-timeout", "how long a node that reboots keeps its turn while it is away")
	maxUnavailable := f.String("max-unavailable", roll.DefaultLimit, "how many nodes may be out before \"winddown reboot\" waits, as a number or a percentage; at least 1")
	f.Var(config.Duration(&o.ForceAfter, 0), "force-after", "also delete a pod that is this long overdue on a node that is not ready, though it may still run")
	f.BoolVar(&o.ForceStatefulSets, "force-statefulsets", false, "let --force-after delete a StatefulSet's pods too, which may then run twice")
	f.BoolVar(&o.Taint, "out-of-service", false, "taint a node whose receipt names all its pods; this evicts those with local data too")
	o.SurgeTimeout = 5 * time.Minute
	f.Var(config.Duration(&o.SurgeTimeout, 0), "surge-timeout", "how long a pod that the guard has surged waits for its replacement; 0 turns all surges off")
	f.Float64Var(&o.MaxUnready, "max-unready", 0.55, "the share of nodes that are not ready at which it deletes nothing")
	f.Float64Var(&o.DeletionsPerSecond, "deletions-per-second", 5, "how fast it deletes at most")
	f.StringVar(&o.Listen, "listen", "127.0.0.1:9776", "the address for health checks and metrics")
	f.StringVar(&o.GuardListen, "guard-listen", "", "the address to serve the guard on (default: none)")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "guard-listen")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !(o.MaxUnready > 0 && o.MaxUnready <= 1) || !(o.DeletionsPerSecond > 0 && o.DeletionsPerSecond <= 1000) {
			return errors.New("want --max-unready above 0 and up to 1, and --deletions-per-second above 0 and up to 1000")
		}
		o.Turns.MaxUnavailable = intstr.Parse(*maxUnavailable)
		if err := roll.VerifyLimit(o.Turns.MaxUnavailable); err != nil {
			return fmt.Errorf("--max-unavailable: %w", err)
		}
		log, err := newLog("info")
		if err != nil {
			return err
		}
		debug.SetGCPercent(50) // nearly all of the heap is the cache, which lasts
		return controller.Run(cmd.Context(), o, log)
	}
	return cmd
}
