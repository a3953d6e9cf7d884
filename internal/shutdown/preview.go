package shutdown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// Plan predicts a shutdown of pods that begins now, by their specs alone.
func (m *Manager) Plan(pods []inventory.Pod, policy graph.Policy) api.Document {
	list := &podList{mounts: m.host.Volumes, journal: journal.New(nil, m.settings.Log)}
	return inventory.Annotate(m.settings.Predict(list.forGraph(pods), policy), pods)
}

// Rehearse is Plan as the shutdown itself would make it, with the pods' Services and the
// controller's decisions, if there are any.
func (m *Manager) Rehearse(ctx context.Context, pods []inventory.Pod, policy graph.Policy, decisions map[types.UID]resource.Decision) api.Document {
	list := &podList{mounts: m.host.Volumes, journal: journal.New(nil, m.settings.Log)}
	_ = list.survey(ctx, m.host.Cluster, pods, policy, m.host.Fence.Profile(ctx), decisions) // without an API server, no pod moves
	return inventory.Annotate(m.settings.Predict(list.forGraph(pods), policy), pods)
}

// Evictions is the part of the API server that knows disruption budgets. See [kube.Client].
type Evictions interface {
	EvictWithGrace(ctx context.Context, pod kube.Ref, grace time.Duration, dryRun bool) error
}

// CheckBudgets returns what disruption budgets have against stopping the pods that a drain
// would evict. It tries each eviction as a dry run, which misses a budget that allows one of
// the pods to go, but not two. What cannot be asked counts as an objection.
func CheckBudgets(ctx context.Context, cluster Evictions, pods []inventory.Pod) error {
	var blocking []string
	for _, p := range pods {
		if p.Object == "" || podspec.IsStatic(p.Spec) || podspec.Owner(p.Spec) == "DaemonSet" || !podspec.IsReady(p.Spec) || p.Spec.DeletionTimestamp != nil ||
			podspec.Ignores(p.Spec.Annotations, graph.ExhaustedFinding) {
			continue
		}
		err := cluster.EvictWithGrace(ctx, p.Ref(), time.Second, true)
		if standing, ok := errors.AsType[kube.Standing](err); ok {
			blocking = append(blocking, fmt.Sprintf("disruption budget %s/%s protects %s", p.Spec.Namespace, standing.Name, podspec.Key(p.Spec)))
		} else if errors.Is(err, kube.ErrNotNow) {
			blocking = append(blocking, "a disruption budget protects "+podspec.Key(p.Spec))
		} else if err != nil {
			return fmt.Errorf("check disruption budgets: %w", err)
		}
	}
	if slices.Sort(blocking); len(blocking) > 0 {
		return errors.New(strings.Join(blocking, "; "))
	}
	return nil
}
