// Package replace moves pods before they stop. Deleting a pod's object stops nothing
// while the kubelet is paused, so an evicted pod can serve until its replacement is ready.
//
// It touches the objects of this node's pods, and reads their Services.
package replace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Reader is what this package reads of the cluster. See package cluster.
type Reader interface {
	ServicesOf(ctx context.Context, pod *corev1.Pod) ([]*corev1.Service, error)
	ServedElsewhere(ctx context.Context, namespace, service string) (bool, error)
	ClaimIsLocal(ctx context.Context, namespace, name string) (bool, error)
}

// Survey decides how pods leave. It changes nothing.
type Survey struct {
	Cluster Reader
	Policy  graph.Policy
	// Decisions are the controller's. A pod that has none leaves as in a drain.
	Decisions map[types.UID]resource.Decision
	// Withdrawn reports whether the shutdown itself has taken a pod's readiness away.
	Withdrawn func(uid string) bool
}

// Moves returns each pod's, by its UID in the runtime. It returns the first read that
// failed, and the moves that follow from the others. Without an API server there are none.
func (s Survey) Moves(ctx context.Context, pods []inventory.Pod) (_ map[string]graph.Move, unread error) {
	moves := map[string]graph.Move{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, pod := range inventory.InAPI(pods) {
		wg.Go(func() {
			around, err := s.around(ctx, pod)
			mu.Lock()
			defer mu.Unlock()
			if unread = cmp.Or(unread, err); !errors.Is(err, kube.ErrUnreachable) {
				moves[pod.UID()] = graph.Decide(pod.Spec, around, s.Policy)
			}
		})
	}
	wg.Wait()
	return moves, unread
}

func (s Survey) around(ctx context.Context, pod inventory.Pod) (around graph.Surroundings, unread error) {
	d, vetted := s.Decisions[pod.Object]
	around = graph.Surroundings{NoMove: d.NoMove, OneCopy: d.OneCopy, NoReplacement: d.NoReplacement, DisruptionBudget: d.DisruptionBudget, BudgetIsSpent: d.BudgetIsSpent, Unvetted: !vetted}
	serves := podspec.IsReady(pod.Spec) || s.Withdrawn(pod.UID())
	if !vetted && serves { // no budget counts any other pod as healthy
		around.DisruptionBudget = graph.UnknownBudget
	}
	services, unread := twice(ctx, func() ([]*corev1.Service, error) { return s.Cluster.ServicesOf(ctx, pod.Spec) })
	if errors.Is(unread, kube.ErrUnreachable) {
		return around, unread
	}
	for _, object := range services {
		service := graph.ServiceOf(object)
		service.Spared = slices.Contains(d.SparedServices, service.Name)
		var err error
		service.Elsewhere, err = twice(ctx, func() (bool, error) { return s.Cluster.ServedElsewhere(ctx, object.Namespace, object.Name) })
		if unread = cmp.Or(unread, kube.UnlessGone(err)); serves {
			around.Services = append(around.Services, service)
		}
	}
	if owner := podspec.Owner(pod.Spec); owner == "ReplicaSet" || owner == "StatefulSet" { // no other pod is deleted for good
		around.Held = podspec.WhyHeld(pod.Spec, func(claim string) (bool, error) {
			if d.Fate == api.Moves { // only the controller sees that other nodes meet a volume's affinity
				return false, nil
			}
			return twice(ctx, func() (bool, error) { return s.Cluster.ClaimIsLocal(ctx, pod.Spec.Namespace, claim) })
		})
	}
	return around, unread
}

// twice gives a busy API server a second chance, since one lost answer would cost pods
// their evictions and their replacements.
func twice[T any](ctx context.Context, question func() (T, error)) (T, error) {
	answer, err := question()
	if (errors.Is(err, kube.ErrSlow) || kube.IsPassing(err)) && clock.Sleep(ctx, pollInterval) {
		return question()
	}
	return answer, err
}
