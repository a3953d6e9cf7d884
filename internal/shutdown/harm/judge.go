package harm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	move := w.moves[pod.UID()]
	list, err := w.cluster.EndpointSlices(ctx, pod.Spec.Namespace)
	switch {
	case errors.Is(err, kube.ErrNoRole):
		return w.unservedByEndpoints(ctx, pod.Spec, move)
	case err != nil && w.journal.Pod(pod.UID()).Result(api.Wait) != api.Done:
		return move.Last()
	case err != nil:
		return nil
	}
	for _, service := range move.Services {
		names = append(names, service.Name)
	}
	if w.resumed[pod.UID()] || (len(names) == 0 && podspec.IsReady(pod.Spec)) { // the survey did not see it serve
		names = replace.ServicesOf(list, pod.Object)
	}
	return slices.DeleteFunc(names, func(name string) bool { return replace.ServedElsewhere(list, name, pod.Object) })
}

// unservedByEndpoints needs no more than the kubelet's rights.
func (w *Witness) unservedByEndpoints(ctx context.Context, pod *corev1.Pod, move graph.Move) (names []string) {
	for _, service := range move.Services {
		if served, err := w.cluster.ServedElsewhere(ctx, pod.Namespace, service.Name); err == nil && !served {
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
		move.Budget = graph.UnknownBudget
	}
	granted := w.journal.Pod(pod.UID()).Result(api.Evict) == api.Done
	if move.Budget == "" || (granted && move.Eviction != graph.DryRun) || podspec.IsStatic(pod.Spec) {
		return
	}
	standing, err := w.standingOf(ctx, pod, move)
	switch {
	case err == nil && standing.Has < standing.Needs:
		w.note(api.HarmBudget, pod, replace.BudgetKind, standing.Name,
			fmt.Sprintf("needs %d healthy pod(s), and had %d when pod %s stopped", standing.Needs, standing.Has, pod.Spec.Name))
	case err != nil && !granted && move.Eviction != graph.NoEviction && move.Budget != graph.UnknownBudget:
		w.note(api.HarmBudget, pod, replace.BudgetKind, move.Budget, "could not be asked before pod "+pod.Spec.Name+" stopped")
	}
}

// standingOf is zero for a budget that is gone, or is only known to be kept. Without the
// right to read it, the refusal of a dry run tells.
func (w *Witness) standingOf(ctx context.Context, pod inventory.Pod, move graph.Move) (kube.Standing, error) {
	if move.Budget == graph.UnknownBudget && move.Eviction == graph.DryRun {
		err := w.cluster.EvictWithGrace(ctx, pod.Ref(), time.Second, true)
		if refusal, ok := errors.AsType[kube.Standing](err); ok {
			return refusal, nil
		}
		return kube.Standing{}, err
	}
	budgets, err := w.cluster.Budgets(ctx, pod.Spec.Namespace)
	if b := replace.IndexBudgets(budgets).Of(pod.Spec); b != nil {
		return kube.Standing{Name: b.Name, Needs: b.Status.DesiredHealthy, Has: b.Status.CurrentHealthy}, nil
	}
	return kube.Standing{}, err
}

// whyLost says why nothing would do pod's work again if it were interrupted, or is empty.
func (w *Witness) whyLost(ctx context.Context, pod *corev1.Pod) string {
	switch {
	case !podspec.RunsToCompletion(pod) || podspec.ResumesInPlace(pod) || podspec.IsStatic(pod) || pod.DeletionTimestamp != nil:
		return ""
	case !podspec.IsJob(pod):
		return "no Job runs it again"
	case podspec.Owner(pod) == "":
		return ""
	}
	if job, err := w.cluster.Job(ctx, pod.Namespace, metav1.GetControllerOfNoCopy(pod).Name); err == nil && !podspec.Retries(job) {
		return "its Job has no retry left"
	}
	return ""
}
