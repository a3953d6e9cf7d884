package findings

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/labelindex"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/podspec"
)

var disruptionBudgetBlocks = rule{api.Rule{
	ID: "disruption-budget-blocks", Severity: api.Warning,
	Summary: "A PodDisruptionBudget can never allow an eviction.",
	Detail: "`kubectl drain` and node upgrades then wait without end. A budget blocks if its maxUnavailable is 0, if its minAvailable asks for every replica, or if a second budget selects the same pod. " +
		"The replicas of all workloads that the budget selects are added up, each at the most that its autoscaler allows. plan leaves out DaemonSets, which a drain does not evict, and Jobs, which end by themselves.",
}, func(s subject) []finding { return s.blocked }}

// blockingBudgets returns a finding for each budget that blocks, under the index of the first pod that it selects.
func blockingBudgets(set *manifest.Set) map[int][]finding {
	found := map[int][]finding{}
	if len(set.Budgets) == 0 {
		return found
	}
	type place struct {
		pod  int
		file string
	}
	index, earlier := indexPods(set.Pods), map[place]string{}
	for _, budget := range set.Budgets {
		selected := index.selectedBy(budget)
		if len(selected) == 0 || podspec.Ignores(budget.Annotations, "disruption-budget-blocks") {
			continue
		}
		// Budgets in different files may be for different clusters.
		at := place{selected[0], budget.File}
		f := finding{file: budget.File, line: budget.Line, remedy: remedy("Run more replicas, or let one pod go at a time. Replace the budget's limit with:", "maxUnavailable: 1")}
		if cause := blocks(budget, index.replicas(selected)); cause != "" {
			f.message = fmt.Sprintf("PodDisruptionBudget %q %s, so it refuses every eviction, and no drain of the pod's node ends.", budget.Name, cause)
		} else if other := earlier[at]; other != "" && other != budget.Name {
			f.message = fmt.Sprintf("PodDisruptionBudgets %q and %q both select it, and the API server evicts no pod that has two.", other, budget.Name)
			f.remedy = ignoring("Narrow one budget's selector, or delete that budget.", "disruption-budget-blocks")
		}
		if earlier[at] = budget.Name; f.message != "" {
			found[at.pod] = append(found[at.pod], f)
		}
	}
	return found
}

// blocks says why budget allows no eviction, or is empty. replicas is 0 if it is not known.
// Percentages round up, as they do in the disruption controller.
func blocks(budget manifest.Budget, replicas int) string {
	least, most := budget.Spec.MinAvailable, budget.Spec.MaxUnavailable
	if least != nil && most != nil {
		return "" // the API server refuses such a budget
	} else if n, err := intstr.GetScaledValueFromIntOrPercent(most, 1, true); err == nil && n == 0 {
		return "has maxUnavailable " + most.String()
	}
	switch n, err := intstr.GetScaledValueFromIntOrPercent(least, replicas, true); {
	case err != nil:
		return ""
	case least.StrVal == "100%":
		return "has minAvailable 100%"
	case replicas > 0 && n >= replicas:
		return fmt.Sprintf("has minAvailable %s and a replica count of at most %d", least, replicas)
	default:
		return ""
	}
}

// podIndex has the positions of the pods that a drain evicts.
type podIndex struct {
	pods    []manifest.Pod
	byLabel labelindex.Objects[int]
}

func indexPods(pods []manifest.Pod) podIndex {
	index := podIndex{pods, labelindex.Objects[int]{}}
	for i, pod := range pods {
		if podspec.Owner(pod.Pod) != "DaemonSet" && !podspec.IsJob(pod.Pod) && !podspec.IsStatic(pod.Pod) {
			index.byLabel.Add(pod.Namespace, pod.Labels, i)
		}
	}
	return index
}

func (index podIndex) selectedBy(budget manifest.Budget) []int {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return nil
	}
	selected := index.byLabel.Select(budget.Namespace, selector)
	// A repository may hold several versions of a workload. The one beside the budget is the one that it is for.
	beside := map[string]bool{}
	for _, i := range selected {
		beside[index.pods[i].Name] = beside[index.pods[i].Name] || index.pods[i].File == budget.File
	}
	return slices.DeleteFunc(selected, func(i int) bool { return beside[index.pods[i].Name] && index.pods[i].File != budget.File })
}

// replicas adds up the selected workloads, or is 0 if the number of one is not known.
func (index podIndex) replicas(selected []int) (sum int) {
	most := map[string]int{}
	for _, i := range selected {
		pod := index.pods[i]
		if pod.Replicas == 0 && podspec.Owner(pod.Pod) != "" {
			return 0
		}
		most[pod.Name] = max(most[pod.Name], pod.Replicas, 1)
	}
	for _, n := range most {
		sum += n
	}
	return sum
}
