package shutdown

import (
	"context"
	"fmt"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/traffic"
)

// Withdraw has nothing to settle for a pod that it could not mark, which keeps its
// traffic however long we wait. One with a host port has: load balancers have to see
// /v1/serving fail.
func (s *steps) Withdraw(ctx context.Context, nodes []*graph.Node) bool {
	var pods []inventory.Pod
	for _, n := range nodes {
		pod, p := s.pods.get(n), s.journal.Pod(n.UID())
		drained := s.mover != nil && s.mover.LeavesAsInDrain(n.UID())
		if !drained && p.State.Before(api.Stopping) && (!p.Settled || podspec.IsReady(pod.Spec)) {
			pods = append(pods, pod)
		}
	}
	if !s.insist(ctx, func() error { return s.whyNeeded(ctx, pods) }) {
		return false
	}
	for _, pod := range pods {
		s.witness.Withdrawing(pod.UID())
	}
	marked, left := traffic.Withdraw(ctx, s.traffic, s.journal, pods, s.listedAnyway), []inventory.Pod(nil)
	s.insist(ctx, func() error {
		marked = append(marked, traffic.Withdraw(ctx, s.traffic, s.journal, left, s.listedAnyway)...)
		if left = s.unwithdrawn(pods); len(left) == 0 {
			return nil
		}
		return fmt.Errorf("pod %s cannot be withdrawn: %s", podspec.Key(left[0].Spec), api.DetailOf(s.journal.Pod(left[0].UID()).Steps, api.Withdraw))
	})
	return slices.ContainsFunc(marked, s.pods.idle.Serves) ||
		slices.ContainsFunc(pods, func(pod inventory.Pod) bool { return podspec.HasHostPort(pod.Spec) })
}

func (s *steps) listedAnyway(pod inventory.Pod) bool {
	return slices.ContainsFunc(s.pods.moves[pod.UID()].Services, func(s graph.Service) bool { return s.NotReadyToo })
}

// whyNeeded names a Service that had an endpoint elsewhere when the shutdown was planned,
// and has lost it since. A pod that has been evicted stops in any case.
func (s *steps) whyNeeded(ctx context.Context, pods []inventory.Pod) error {
	for _, pod := range pods {
		move := s.pods.moves[pod.UID()]
		if len(move.Services) == 0 || move.Eviction == graph.EvictFirst || podspec.IsStatic(pod.Spec) || s.journal.Status().Accepts(pod.Spec, graph.OutageFinding) {
			continue
		}
		for _, service := range move.Services {
			if !service.Elsewhere {
				continue
			}
			if served, err := s.traffic.ServedElsewhere(ctx, pod.Spec.Namespace, service.Name); kube.UnlessGone(err) != nil {
				return fmt.Errorf("the Services of pod %s cannot be read: %w", podspec.Key(pod.Spec), err)
			} else if err == nil && !served {
				return fmt.Errorf("pod %s has become the last of Service %s", podspec.Key(pod.Spec), service.Name)
			}
		}
	}
	return nil
}

// unwithdrawn returns the pods that Services still send to. A static pod may have to
// outlast the way to the API server.
func (s *steps) unwithdrawn(pods []inventory.Pod) []inventory.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod inventory.Pod) bool {
		return len(s.pods.moves[pod.UID()].Services) == 0 || podspec.IsStatic(pod.Spec) || !traffic.Failed(s.journal.Pod(pod.UID()))
	})
}
