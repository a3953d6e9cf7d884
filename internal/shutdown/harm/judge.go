package harm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
	"github.com/winddown-dev/winddown/internal/shutdown/traffic"
)

func (w *Witness) findOutages(ctx context.Context, pod inventory.Pod) {
	for _, service := range w.unserved(ctx, pod) {
		w.note(api.HarmOutage, pod, "Service", service, "had no ready endpoint once pod "+pod.Spec.Name+" left it")
	}
}

// unserved returns the Services of pod that have no ready endpoint on another node.
func (w *Witness) unserved(ctx context.Context, pod inventory.Pod) (names []string) {
	move, surveyed := w.moves[pod.UID()]
	if !surveyed && podspec.IsReady(pod.Spec) {
		services, _ := w.cluster.ServicesOf(ctx, pod.Spec) // if the API server is still away, findUnwithdrawn says so
		for _, service := range services {
			move.Services = append(move.Services, graph.ServiceOf(service))
		}
	}
	for _, service := range move.Services {
		if service.Spared {
			continue
		}
		served, err := w.cluster.ServedElsewhere(ctx, pod.Spec.Namespace, service.Name)
		if kube.UnlessGone(err) != nil { // what was last seen has to do
			served = service.Elsewhere || w.journal.Pod(pod.UID()).Result(api.Wait) == api.Done
		} else if err != nil {
			continue
		}
		if !served {
			names = append(names, service.Name)
		}
	}
	return names
}

// findUnwithdrawn notes a pod that stops while clients are still sent to it. If the API
// server never said which Services it has, a ready pod with a port is taken to have one.
func (w *Witness) findUnwithdrawn(pod inventory.Pod) {
	if !traffic.Failed(w.journal.Pod(pod.UID())) {
		return
	}
	move, surveyed := w.moves[pod.UID()]
	for _, service := range move.Services {
		w.note(api.HarmOutage, pod, "Service", service.Name, "went on sending requests to pod "+pod.Spec.Name+", which could not be withdrawn")
	}
	hasPort := slices.ContainsFunc(pod.Spec.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 })
	if !surveyed && pod.Object != "" && hasPort && podspec.IsReady(pod.Spec) {
		w.note(api.HarmOutage, pod, "Pod", pod.Spec.Name, "stopped while it was listed as ready, as it could not be withdrawn")
	}
}

// findBrokenBudget is for a pod that counted as healthy, and stops without an eviction.
func (w *Witness) findBrokenBudget(ctx context.Context, pod inventory.Pod) {
	move, surveyed := w.moves[pod.UID()]
	if before, ok := w.before[pod.UID()]; !surveyed && ok && before.Object != "" && podspec.IsReady(before.Spec) {
		move.DisruptionBudget = graph.UnknownBudget
	}
	granted := w.journal.Pod(pod.UID()).Result(api.Evict) == api.Done
	if move.DisruptionBudget == "" || (granted && move.Eviction != graph.DryRun) || podspec.IsStatic(pod.Spec) {
		return
	}
	// A kubelet may not read disruption budgets, but the refusal of a dry run tells.
	if standing, refused := errors.AsType[kube.Standing](w.cluster.EvictWithGrace(ctx, pod.Ref(), time.Second, true)); refused && standing.Has < standing.Needs {
		w.note(api.HarmBudget, pod, replace.BudgetKind, standing.Name,
			fmt.Sprintf("needs %d healthy pod(s), and had %d when pod %s stopped", standing.Needs, standing.Has, pod.Spec.Name))
	}
}

// whyLost says why nothing would do pod's work again if it were interrupted, or is empty.
func (w *Witness) whyLost(pod inventory.Pod) string {
	switch spec := pod.Spec; {
	case !podspec.RunsToCompletion(spec) || podspec.ResumesInPlace(spec) || podspec.IsRemade(spec) || podspec.IsStatic(spec) || spec.DeletionTimestamp != nil:
		return ""
	case !podspec.IsJob(spec):
		return "no Job runs it again"
	case w.journal.Status().Decisions[pod.Object].Fate == api.Lost:
		return "its Job has no retry left"
	default:
		return ""
	}
}
