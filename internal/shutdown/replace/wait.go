package replace

import (
	"context"
	"errors"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// awaitReplacement returns once each of a pod's Services has a ready endpoint on another
// node, or with the reason why one will not.
func (m *Mover) awaitReplacement(ctx context.Context, mv *move) error {
	return m.patience.poll(ctx, func() (bool, error) {
		services := slices.Clone(mv.Services)
		for i, s := range services {
			served, err := m.cluster.ServedElsewhere(ctx, mv.pod.Spec.Namespace, s.Name)
			if kube.UnlessGone(err) != nil {
				return false, err
			}
			services[i].Elsewhere = served || err != nil || s.Spared
		}
		if !slices.ContainsFunc(services, func(s graph.Service) bool { return !s.Elsewhere }) {
			return true, nil
		}
		if !mv.awaited {
			mv.Services, mv.awaited = services, true
			m.waiting(mv, api.Wait, "for Service "+api.Some(mv.Last())+" to have a ready endpoint on another node")
		}
		if mv.NoReplacement != "" {
			return false, errors.New(mv.NoReplacement)
		}
		return false, nil
	})
}

// isSurged asks the API server, since the watch may lag behind a surge that has just begun.
func (m *Mover) isSurged(ctx context.Context, mv *move) bool {
	if podspec.IsSurged(mv.pod.Spec) || mv.Unvetted {
		return podspec.IsSurged(mv.pod.Spec)
	}
	pod, err := m.cluster.Pod(ctx, mv.pod.Spec.Namespace, mv.pod.Spec.Name)
	return err == nil && podspec.IsSurged(pod)
}
