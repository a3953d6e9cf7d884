package plan

import (
	"reflect"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/ordering"
)

// Size finds the smallest budgets under which each pod stops as it would with no
// limit but its own grace period. The kubelet's keeps the groups of config.
func Size(pods []*corev1.Pod, version ordering.KubeletVersion, config kubelet.Config, policy graph.Policy) *api.Sizing {
	var sizing api.Sizing
	for _, pod := range pods {
		m := newMember(pod, podspec.Graph(pod, version), 0)
		if slices.ContainsFunc(ordering.Simulate(m.under(best)), func(e ordering.Event) bool { return e.Killed }) {
			sizing.KilledPods = append(sizing.KilledPods, podspec.Key(pod))
		}
		if slices.ContainsFunc(m.containers.Containers, func(c ordering.Container) bool { return !c.Stopped && m.assumed(c.Name) }) {
			sizing.AssumedPods++
		}
	}
	config = SmallestPeriods(pods, version, config)
	sizing.KubeletSeconds, sizing.KubeletConfig = int64(config.Total().Seconds()), config.YAML()
	sizing.BudgetSeconds = SmallestBudget(graph.FromSpecs(pods), policy)
	return &sizing
}

// SmallestPeriods returns the kubelet's part of [Size].
func SmallestPeriods(pods []*corev1.Pod, version ordering.KubeletVersion, config kubelet.Config) kubelet.Config {
	config = kubelet.Config{Groups: slices.Clone(config.OrDefault().Groups)}
	for i := range config.Groups {
		config.Groups[i].Period = 0
	}
	for _, pod := range pods {
		if events := ordering.Simulate(newMember(pod, podspec.Graph(pod, version), 0).under(cautious)); len(events) > 0 {
			period := &config.Groups[config.GroupOf(podspec.Priority(pod))].Period
			*period = max(*period, time.Second, (ordering.Length(events) + time.Second - 1).Truncate(time.Second))
		}
	}
	return config
}

// SmallestBudget returns winddown's part of [Size], in seconds, or 0 if none is long enough.
// For the pods of several nodes it is what the slowest node needs.
func SmallestBudget(pods []graph.Pod, policy graph.Policy) (seconds int64) {
	for _, indexes := range byNode(pods, specOf) {
		needed := budgetOfNode(pick(pods, indexes), policy)
		if needed == 0 {
			return 0
		}
		seconds = max(seconds, needed)
	}
	return seconds
}

func budgetOfNode(pods []graph.Pod, policy graph.Policy) int64 {
	policy.Hard = false
	g := graph.New(pods, policy).Distinct(func(n *graph.Node) ordering.Pod { return newMember(n.Spec, n.Containers, 0).under(cautious) })
	within := func(budget time.Duration) graph.Course {
		course := g.Simulate(budget, func(i int) ordering.Pod { return g.Nodes[i].Containers })
		for i := range course.Pods {
			course.Pods[i].Deadline = 0
		}
		return course
	}
	unlimited, tried := within(1000*config.Longest), int(config.Longest.Seconds())
	i := sort.Search(tried, func(i int) bool { return reflect.DeepEqual(within(time.Duration(i+1)*time.Second), unlimited) })
	if i == tried {
		return 0
	}
	return int64(i + 1)
}
