package shutdown

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/internal/shutdown/harm"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/internal/shutdown/release"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
	"github.com/winddown-dev/winddown/internal/shutdown/traffic"
	"github.com/winddown-dev/winddown/ordering"
)

// lastSandboxWait is how long a system that is going down waits for the runtime to be
// ready to stop a sandbox. After the boot, the kubelet frees its address in any case.
const lastSandboxWait = 2 * time.Second

// steps is the [graph.Steps] of a real node.
type steps struct {
	journal   *journal.Journal
	insist    func(ctx context.Context, obstacle func() error) (goesOn bool)
	pods      *podList
	mover     *replace.Mover
	witness   *harm.Witness
	handovers handover.Runner
	traffic   traffic.API
	stopper   *podstop.Stopper
	releaser  release.Releaser
	sandboxes podstop.Sandboxes
}

// VolumesReleased goes by the mount table too, which also shows a mount that could not be
// removed. The mounts of servers that are not n's clients do not count, or none would ever stop.
func (s *steps) VolumesReleased(n *graph.Node, g *graph.Graph) bool {
	mounted, err := s.pods.mounts.Remaining()
	for _, other := range g.Nodes {
		if !other.UsesVolumes && !slices.Contains(n.Clients, other) {
			delete(mounted, other.UID())
		} else if s.journal.Pod(other.UID()).State != api.Stopped {
			err = fmt.Errorf("%s has a volume, and has not stopped", podspec.Key(other.Spec))
		}
	}
	for uid, point := range mounted {
		isClient := slices.ContainsFunc(n.Clients, func(client *graph.Node) bool { return client.UID() == uid })
		if p := s.journal.Pod(uid); p.UID != "" && (!p.AfterVolumes || isClient) {
			err = fmt.Errorf("the network mount %s remains", point)
		}
	}
	if before := s.journal.Pod(n.UID()); !before.State.Before(api.Stopping) {
		return true // an earlier process has signalled it
	} else if err != nil {
		s.journal.Step(n.UID(), api.Stop, journal.Skipped("kept running, as %w", err), "")
	} else if before.Result(api.Stop) == api.Skipped {
		s.journal.Step(n.UID(), api.Stop, nil, "late, as a volume had to be released first")
	}
	return err == nil
}

func (s *steps) OutOfOrder(n *graph.Node, running []*graph.Node) {
	if s.journal.Pod(n.UID()).State.Before(api.Stopping) {
		s.journal.Step(n.UID(), api.Order, fmt.Errorf("went ahead of %s, as the budget allowed no longer wait", api.Some(graph.Names(running))), "")
	}
}

func (s *steps) Replace(ctx context.Context, n *graph.Node, slack time.Duration) {
	s.mover.Await(ctx, n.UID(), slack)
}

func (s *steps) HandOver(ctx context.Context, n *graph.Node) {
	podstop.HandOver(ctx, s.handovers, s.journal, s.pods.get(n), 0)
}

// Stop leaves the sandbox to the last, since a resumed shutdown finds a pod by it.
func (s *steps) Stop(ctx context.Context, n *graph.Node, limit time.Duration) {
	pod := s.pods.get(n)
	seen := s.witness.Stopping(pod)
	stopped := s.stopper.Stop(ctx, pod, limit)
	if seen(s.stopper.Interrupted(pod)); !stopped {
		return
	}
	s.releaser.Release(ctx, pod, n.Move)
	wait := ordering.Never
	if s.journal.Status().GoingDown && !podspec.RunsToCompletion(pod.Spec) {
		wait = lastSandboxWait
	}
	s.sandboxes.Stop(ctx, s.stopper, pod, wait)
	s.releaser.MarkStopped(ctx, pod)
}
