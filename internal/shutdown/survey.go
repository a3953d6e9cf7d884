package shutdown

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/plan"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/report/timeline"
)

// survey is what a shutdown finds out, changing nothing, before it begins.
type survey struct {
	// idle has the pods that are known to take no traffic from a Service.
	idle map[types.UID]bool
	// allInOne means a layout like that of k3s.
	allInOne bool
}

// serves reports whether pod's wave has to settle.
func (s survey) serves(pod inventory.Pod) bool {
	return podspec.HasHostPort(pod.Spec) || (pod.Object != "" && !s.idle[pod.Object])
}

func (s survey) targets(pods []inventory.Pod) []plan.Target {
	targets := make([]plan.Target, len(pods))
	for i, pod := range pods {
		targets[i] = plan.Target{Spec: pod.Spec, Graph: pod.Graph(), Serves: s.serves(pod)}
	}
	return targets
}

// eachNamespace calls f, concurrently, with the pods that have an API object.
func eachNamespace(pods []inventory.Pod, f func(namespace string, pods []inventory.Pod)) {
	byNamespace := map[string][]inventory.Pod{}
	for _, pod := range pods {
		if pod.Object != "" {
			byNamespace[pod.Spec.Namespace] = append(byNamespace[pod.Spec.Namespace], pod)
		}
	}
	var wg sync.WaitGroup
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		wg.Go(func() { f(namespace, byNamespace[namespace]) })
	}
	wg.Wait()
}

func (n *Node) survey(ctx context.Context, pods []inventory.Pod) survey {
	s := survey{idle: map[types.UID]bool{}}
	var mu sync.Mutex
	eachNamespace(pods, func(namespace string, pods []inventory.Pod) {
		selected, err := n.Cluster.Selected(ctx, namespace)
		mu.Lock()
		defer mu.Unlock()
		for _, pod := range pods {
			s.idle[pod.Object] = !selected[pod.Object] && (err == nil || !podspec.IsReady(pod.Spec))
		}
	})
	return s
}

// Plan predicts a shutdown that begins now. With ask, it asks the API server
// which pods take traffic, as the shutdown will. Without, all of them may.
func (n *Node) Plan(ctx context.Context, pods []inventory.Pod, ask bool) report.Document {
	var s survey
	if ask {
		s = n.survey(ctx, pods)
	}
	return MarkUnordered(plan.Winddown(s.targets(pods), n.Policy).Predict(), pods)
}

// MarkUnordered marks, in a plan of pods, those whose spec is not known.
func MarkUnordered(doc report.Document, pods []inventory.Pod) report.Document {
	for i, pod := range pods {
		doc.Pods[i].Unordered = pod.Source == inventory.FromRuntime
	}
	return doc
}

// predict puts the plan into the ledger, to be shown beside what happens.
func (r *Run) predict(ctx context.Context) {
	r.survey = r.node.survey(ctx, r.pods)
	r.survey.allInOne = r.node.Fence.Profile(ctx).PausesNetwork
	if len(r.ledger.report().Pods) == 0 {
		r.admit(MarkUnordered(plan.Winddown(r.survey.targets(r.pods), r.policy).Predict(), r.pods))
	}
}

func (r *Run) admit(planned report.Document) {
	e := entry{Planned: &planned.Seconds}
	for _, p := range planned.Pods {
		e.Admit = append(e.Admit, timeline.Awaiting(p))
	}
	r.write(e)
}

// BlockingBudgets returns what disruption budgets have against stopping the pods
// that a drain would evict. An API server that is down has none.
func (n *Node) BlockingBudgets(ctx context.Context, pods []inventory.Pod) (objections []string, err error) {
	evictable := slices.DeleteFunc(slices.Clone(pods), func(p inventory.Pod) bool {
		return podspec.IsStatic(p.Spec) || podspec.Owner(p.Spec) == "DaemonSet" || !podspec.IsReady(p.Spec) || p.Spec.DeletionTimestamp != nil
	})
	var mu sync.Mutex
	eachNamespace(evictable, func(namespace string, pods []inventory.Pod) {
		var specs []*corev1.Pod
		for _, pod := range pods {
			specs = append(specs, pod.Spec)
		}
		found, failure := n.Cluster.BlockingBudgets(ctx, namespace, specs)
		mu.Lock()
		defer mu.Unlock()
		objections = append(objections, found...)
		if !errors.Is(failure, kube.ErrUnreachable) {
			err = errors.Join(err, failure)
		}
	})
	slices.Sort(objections)
	return objections, err
}
