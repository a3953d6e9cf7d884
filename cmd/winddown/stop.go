package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/internal/plan/manifest"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/runtime"
)

type stopOptions struct {
	agent.StopAll
	all      bool
	input    *manifest.Input
	settings *config.Settings
	out      *output
}

func stopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop NAMESPACE/NAME... | stop --all",
		Short: "Stop some pods in order, or all of this node's",
		Long: `Stops the named pods of this node, once they have handed over. Beside a live
kubelet it withdraws and evicts them, and otherwise it stops them over CRI.

With --all, has the agent carry the node's whole shutdown out, without the
power-off. The node stays fenced until "winddown resume", a reboot or --hold.`,
	}
	o := stopOptions{
		StopAll:  agent.StopAll{Hold: 10 * time.Minute},
		settings: settingsFor(cmd, config.DefaultPath, "runtime-endpoint", "kubeconfig", "node-name", "pod-manifest-path", "state-dir", "run-dir", "settle", "signal-path"),
		input:    inputFor(cmd, "the pods' specs, where there is no API server"),
		out:      outputFor(cmd),
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "shut the whole node down")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "print the plan, and stop nothing")
	cmd.Flags().BoolVar(&o.Force, "force", false, "with --all, override disruption budgets")
	cmd.Flags().Var(config.Duration(&o.Hold, 0), "hold", "with --all, how long the node stays fenced")
	cmd.MarkFlagsMutuallyExclusive("all", "filename")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		switch {
		case o.all == (len(names) > 0):
			return errors.New("name pods as NAMESPACE/NAME, or give --all")
		case o.all:
			return o.stopAll(cmd)
		default:
			return o.stopPods(cmd, names)
		}
	}
	return cmd
}

func (o *stopOptions) stopAll(cmd *cobra.Command) error {
	ctx, client := cmd.Context(), clientOf(o.settings)
	if o.DryRun {
		return client.StopAll(ctx, o.StopAll, o.out.print)
	}
	err := o.out.follow(func(each func(report.Document) error) error { return client.StopAll(ctx, o.StopAll, each) })
	if ctx.Err() != nil {
		return errors.New(`the shutdown goes on in the agent: "winddown resume" calls it off`)
	}
	if err == nil || errors.Is(err, errResult) {
		say(cmd, fmt.Sprintf(`the node stays fenced for %s, or until "winddown resume" or a reboot`, o.Hold))
	}
	return err
}

func (o *stopOptions) stopPods(cmd *cobra.Command, names []string) error {
	// Losing the terminal or a pipe must not leave a pod half stopped.
	signal.Ignore(syscall.SIGPIPE)
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	client, err := dialRuntime(o.settings)
	if err != nil {
		return err
	}
	defer client.Close()
	node, err := o.node(cmd, client)
	if err != nil {
		return err
	}
	pods, err := pick(ctx, node, names)
	if err != nil {
		return err
	}
	predict, stop := shutdown.PlanStop, node.Stop
	live, err := kubeletRuns(client.PID())
	if live {
		predict, stop = shutdown.PlanEvict, node.Evict
	}
	if o.DryRun {
		return o.out.print(predict(pods))
	}
	if live {
		err = checkEvictable(ctx, node, pods)
	}
	if err != nil {
		return err
	}

	var uids []string
	for _, pod := range pods {
		uids = append(uids, pod.UID())
	}
	marking, unmark := context.WithCancel(ctx)
	defer unmark()
	giveUp := time.AfterFunc(2*time.Second, unmark) // the stop needs no agent
	if mark, err := clientOf(o.settings).MarkStopping(marking, uids); err == nil {
		defer mark.Close()
	}
	giveUp.Stop()

	watching, stopWatching := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stopWatching()
	wg.Go(func() { node.Exits.Run(watching) })
	return o.out.follow(func(each func(report.Document) error) (err error) {
		// A stop that has begun is seen through, even if its output is lost.
		stop(ctx, pods).Follow(context.WithoutCancel(ctx), func(doc report.Document) bool {
			err = each(doc)
			return true
		})
		return err
	})
}

func (o *stopOptions) node(cmd *cobra.Command, client *runtime.Client) (*shutdown.Node, error) {
	api, sources := sourcesOnce(cmd.Context(), o.settings)
	if len(o.input.Paths) > 0 {
		set, err := load(cmd, *o.input)
		if err != nil {
			return nil, err
		}
		sources.Files = set.Pods
	}
	node := shutdown.NewNode(client, o.settings, zap.NewNop())
	node.Pods, node.Cluster = inventory.New(client, sources, node.Log).Refresh, api
	if o.settings.SignalPath != "cri" {
		node.Processes = &pidfd.Finder{Runtime: client}
	}
	return node, nil
}

// pick fails unless it finds every pod, so that a typing error stops nothing.
func pick(ctx context.Context, node *shutdown.Node, names []string) ([]inventory.Pod, error) {
	for _, name := range names {
		if namespace, pod, _ := strings.Cut(name, "/"); namespace == "" || pod == "" {
			return nil, fmt.Errorf("%q: name a pod as NAMESPACE/NAME", name)
		}
	}
	pods, err := node.Pods(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(pods, func(p inventory.Pod) bool { return podspec.Key(p.Spec) == name }) {
			return nil, fmt.Errorf("pod %s is not running on this node", name)
		}
	}
	return slices.DeleteFunc(pods, func(p inventory.Pod) bool { return !slices.Contains(names, podspec.Key(p.Spec)) }), nil
}

// kubeletRuns reports whether one would restart what is stopped over CRI.
func kubeletRuns(runtimePID int) (bool, error) {
	if runtimePID == 0 {
		return false, errors.New("cannot see the runtime's processes, to tell whether a kubelet would restart the pod: run this in the host's PID namespace")
	}
	return kubelet.Runs(runtimePID)
}

// checkEvictable comes first, so that no pod hands over for nothing.
func checkEvictable(ctx context.Context, node *shutdown.Node, pods []inventory.Pod) error {
	for _, pod := range pods {
		if podspec.IsStatic(pod.Spec) {
			return fmt.Errorf("%s is a static pod, which the running kubelet would restart: remove its manifest", podspec.Key(pod.Spec))
		} else if pod.Source != inventory.FromAPI && (pod.Source != inventory.FromFile || pod.Object == "") {
			return fmt.Errorf("a kubelet is running, so %s has to be evicted, but no API server shows it", podspec.Key(pod.Spec))
		}
	}
	objections, err := node.BlockingBudgets(ctx, pods)
	if len(objections) > 0 {
		return errors.New(strings.Join(objections, "; "))
	}
	return err
}
