package shutdown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
)

// BudgetAPI reads disruption budgets. See [kube.Client].
type BudgetAPI interface {
	BlockingBudgets(ctx context.Context, namespace string, pods []*corev1.Pod) ([]string, error)
}

// Plan predicts a shutdown of pods that begins now, as that shutdown itself would. With
// ask, it asks the API server which pods take traffic. Without, all of them may.
func (m *Manager) Plan(ctx context.Context, pods []inventory.Pod, policy graph.Policy, ask bool) api.Document {
	list := &podList{mounts: m.host.Volumes, journal: journal.New(nil, m.settings.Log)}
	if ask {
		_ = list.survey(ctx, m.host.Cluster, pods, policy, m.host.Fence.Profile(ctx)) // without an API server, no pod moves
	}
	return inventory.Annotate(findings.OfShutdown(list.forGraph(pods), policy), pods)
}

// CheckBudgets returns what disruption budgets have against stopping the pods that a drain
// would evict. What cannot be read counts as an objection.
func CheckBudgets(ctx context.Context, cluster BudgetAPI, pods []inventory.Pod) error {
	evictable := slices.DeleteFunc(slices.Clone(pods), func(p inventory.Pod) bool {
		return podspec.IsStatic(p.Spec) || podspec.Owner(p.Spec) == "DaemonSet" || !podspec.IsReady(p.Spec) || p.Spec.DeletionTimestamp != nil ||
			podspec.Ignores(p.Spec.Annotations, replace.ExhaustedFinding)
	})
	var blocking []string
	for namespace, pods := range inventory.InAPI(evictable) {
		found, err := cluster.BlockingBudgets(ctx, namespace, inventory.SpecsAsRunning(pods))
		if err != nil {
			return fmt.Errorf("check disruption budgets: %w", err)
		}
		blocking = append(blocking, found...)
	}
	if slices.Sort(blocking); len(blocking) > 0 {
		return errors.New(strings.Join(blocking, "; "))
	}
	return nil
}
