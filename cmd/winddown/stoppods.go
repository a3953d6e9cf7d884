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

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/runtime"
)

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
	cluster, list, err := o.sources(cmd, client)
	if err != nil {
		return err
	}
	pods, err := pick(ctx, list, names)
	if err != nil {
		return err
	}
	containers := podstop.NewContainers(client, o.settings.RunDir, zap.NewNop())
	if o.settings.SignalPath != "cri" {
		containers.Processes = &pidfd.Finder{Runtime: client}
	}
	handovers := handover.Runner{Execer: client, Cluster: cluster, StateDir: o.settings.StateDir, Uptime: clock.Uptime, Log: zap.NewNop()}
	planned := planStop(pods)
	stop := func() *journal.Journal {
		return podstop.Stopper{Containers: containers, Jobs: cluster, List: func(ctx context.Context) []inventory.Pod {
			pods, _ := list(ctx) // the last list will do
			return pods
		}}.StopPods(ctx, planned, pods, handovers)
	}
	live, err := kubeletRuns(client.PID())
	if live {
		node, _ := cluster.Node(ctx) // without it, the plan is for the newest kubelet
		planned = inventory.Annotate(plan.Delete(inventory.SpecsAsRunning(pods), plan.KubeletOf(node.Status.NodeInfo.KubeletVersion)).Predict(), pods)
		evictor := podstop.Evictor{API: cluster, Handovers: handovers, Exits: containers.Exits, Settle: o.settings.Policy.Settle}
		stop = func() *journal.Journal { return evictor.Evict(ctx, planned, pods) }
		err = checkEvictable(ctx, cluster, pods)
	}
	if o.DryRun {
		return o.printDryRun(planned, err)
	} else if err != nil {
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
	wg.Go(func() { containers.Exits.Run(watching) })
	return o.out.follow(func(each func(api.Document) error) (err error) {
		// A stop that has begun is seen through, even if its output is lost.
		stop().Follow(context.WithoutCancel(ctx), func(doc api.Document) bool {
			err = each(doc)
			return true
		})
		return err
	})
}

// planStop predicts a stop where no kubelet runs.
func planStop(pods []inventory.Pod) api.Document {
	targets := make([]graph.Pod, len(pods))
	for i, pod := range pods {
		targets[i] = graph.Pod{Spec: pod.Spec, Containers: pod.Graph()}
	}
	return inventory.Annotate(plan.Stop(targets).Predict(), pods)
}

type podLister = func(context.Context) ([]inventory.Pod, error)

func (o *stopOptions) sources(cmd *cobra.Command, client *runtime.Client) (*cluster.Cluster, podLister, error) {
	cluster, sources := sourcesOnce(cmd.Context(), o.settings)
	if len(o.input.Paths) > 0 {
		set, err := load(cmd, *o.input)
		if err != nil {
			return nil, nil, err
		}
		sources.Files = set.Pods
	}
	return cluster, inventory.New(client, sources, zap.NewNop()).Refresh, nil
}

// pick fails unless it finds every pod, so that a typing error stops nothing.
func pick(ctx context.Context, list podLister, names []string) ([]inventory.Pod, error) {
	for _, name := range names {
		if namespace, pod, _ := strings.Cut(name, "/"); namespace == "" || pod == "" {
			return nil, fmt.Errorf("%q: name a pod as NAMESPACE/NAME", name)
		}
	}
	pods, err := list(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(pods, func(p inventory.Pod) bool { return podspec.Key(p.Spec) == name }) {
			return nil, fmt.Errorf(`pod %s is not running on this node: "kubectl get pods -A -o wide" shows each pod's node`, name)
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
func checkEvictable(ctx context.Context, cluster shutdown.Evictions, pods []inventory.Pod) error {
	for _, pod := range pods {
		if podspec.IsStatic(pod.Spec) {
			return fmt.Errorf("%s is a static pod, which the running kubelet would restart: remove its manifest", podspec.Key(pod.Spec))
		} else if pod.Source != inventory.FromAPI && (pod.Source != inventory.FromFile || pod.Object == "") {
			return fmt.Errorf("a kubelet is running, so %s has to be evicted, but no API server shows it", podspec.Key(pod.Spec))
		}
	}
	return shutdown.CheckBudgets(ctx, cluster, pods)
}
