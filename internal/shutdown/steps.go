package shutdown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/node/inventory"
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
	callOff   func(why error)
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

// Withdraw has nothing to settle for a pod that it could not mark, which keeps its
// traffic however long we wait. One with a host port has: load balancers have to see
// /v1/serving fail.
func (s *steps) Withdraw(ctx context.Context, nodes []*graph.Node) bool {
	var pods []inventory.Pod
	for _, n := range nodes {
		pod, p := s.pods.get(n), s.journal.Pod(n.UID())
		if p.State.Before(api.Stopping) && (!p.Settled || podspec.IsReady(pod.Spec)) {
			pods = append(pods, pod)
			s.witness.Withdrawing(n.UID())
		}
	}
	listedAnyway := func(pod inventory.Pod) bool {
		return slices.ContainsFunc(s.pods.moves[pod.UID()].Services, func(s graph.Service) bool { return s.NotReadyToo })
	}
	marked := traffic.Withdraw(ctx, s.traffic, s.journal, pods, listedAnyway)
	for left := s.unwithdrawn(pods); len(left) > 0; left = s.unwithdrawn(pods) {
		if clock.Sleep(ctx, prepareInterval) {
			marked = append(marked, traffic.Withdraw(ctx, s.traffic, s.journal, left, listedAnyway)...)
			continue
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.callOff(fmt.Errorf("pod %s cannot be withdrawn: %s", podspec.Key(left[0].Spec), api.DetailOf(s.journal.Pod(left[0].UID()).Steps, api.Withdraw)))
		}
		break
	}
	return slices.ContainsFunc(marked, s.pods.idle.Serves) ||
		slices.ContainsFunc(pods, func(pod inventory.Pod) bool { return podspec.HasHostPort(pod.Spec) })
}

// unwithdrawn returns the pods that a shutdown which can be refused must not stop, since
// Services still send to them. A static pod may have to outlast the way to the API server.
func (s *steps) unwithdrawn(pods []inventory.Pod) []inventory.Pod {
	if !s.journal.Status().IsOptional() || s.releaser.Profile.PausesNetwork {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod inventory.Pod) bool {
		return len(s.pods.moves[pod.UID()].Services) == 0 || podspec.IsStatic(pod.Spec) || !traffic.Failed(s.journal.Pod(pod.UID()))
	})
}

// Stop leaves the sandbox to the last, since a resumed shutdown finds a pod by it.
func (s *steps) Stop(ctx context.Context, n *graph.Node, limit time.Duration) {
	pod := s.pods.get(n)
	seen := s.witness.Stopping(pod)
	stopped := s.stopper.Stop(ctx, pod, limit)
	if seen(s.stopper.Interrupted(pod)); !stopped {
		return
	}
	s.releaser.Release(ctx, pod, n.Move.Eviction == graph.EvictFirst)
	wait := ordering.Never
	if s.journal.Status().GoingDown && !podspec.RunsToCompletion(pod.Spec) {
		wait = lastSandboxWait
	}
	s.sandboxes.Stop(ctx, s.stopper, pod, wait)
	s.releaser.MarkStopped(ctx, pod)
}
