package plan

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/graph"
	"github.com/winddown-dev/winddown/ordering"
)

// Delete is the deletion of each pod through the API server, with the grace
// period of the request if it has one.
func Delete(pods []*corev1.Pod, version ordering.KubeletVersion, request ...time.Duration) Scenario {
	s := Scenario{trigger: report.Delete, simulate: atOnce}
	for _, pod := range pods {
		s.pods = append(s.pods, newMember(pod, podspec.Graph(pod, version, request...), 0))
	}
	return s
}

// StopTimeout is systemd's default time from SIGTERM to SIGKILL.
const StopTimeout = 90 * time.Second

// LeftToSystemd is a node's shutdown that nobody manages: no hooks and no order.
func LeftToSystemd(pods []*corev1.Pod, stopTimeout time.Duration) Scenario {
	s := Scenario{trigger: report.NodeShutdown, waves: []string{"left to systemd"}, simulate: atOnce}
	for _, pod := range pods {
		graph := podspec.Graph(pod, 0)
		graph.Order, graph.Grace = ordering.Unordered, stopTimeout
		for i := range graph.Containers {
			graph.Containers[i].HasHook = false
		}
		s.pods = append(s.pods, newMember(pod, graph, 0))
	}
	return s
}

// NodeShutdown is a node's shutdown without winddown.
func NodeShutdown(pods []*corev1.Pod, version ordering.KubeletVersion, config kubelet.Config) Scenario {
	if !config.On() {
		return LeftToSystemd(pods, StopTimeout)
	}
	s := Scenario{trigger: report.NodeShutdown}
	for _, g := range config.Groups {
		s.waves = append(s.waves, fmt.Sprintf("priority %d, up to %s", g.Priority, report.SecondsOf(g.Period)))
	}
	for _, pod := range pods {
		i := config.GroupOf(podspec.Priority(pod))
		request := min(config.Groups[i].Period, podspec.Grace(pod))
		s.pods = append(s.pods, newMember(pod, podspec.Graph(pod, version, request), i))
	}
	s.simulate = func(graphs [][]ordering.Pod) []ordering.Span {
		groups := make([]ordering.Group, len(graphs))
		for i, g := range config.Groups {
			groups[i] = ordering.Group{Period: g.Period, Pods: graphs[i]}
		}
		return ordering.SimulateGroups(groups)
	}
	return s
}

// Target is a pod that winddown itself will stop.
type Target struct {
	Spec *corev1.Pod
	// Graph has Spec's containers, in the order of podspec.Containers.
	Graph ordering.Pod
	// Serves says that the pod may be taking traffic, so its wave has to settle.
	Serves bool
}

// Targets prepares manifests for Winddown. They cannot show that a pod takes no traffic.
func Targets(pods []*corev1.Pod) []Target {
	targets := make([]Target, len(pods))
	for i, pod := range pods {
		targets[i] = Target{Spec: pod, Graph: podspec.StrictGraph(pod), Serves: true}
	}
	return targets
}

// Stop is "winddown stop": every pod at once, in the strict order.
func Stop(targets []Target) Scenario {
	s := Scenario{trigger: report.Winddown, simulate: atOnce}
	for _, t := range targets {
		s.pods = append(s.pods, newMember(t.Spec, t.Graph, 0))
	}
	return s
}

// Winddown is a node's shutdown by winddown.
func Winddown(targets []Target, policy graph.Policy) Scenario {
	s := Scenario{trigger: report.Winddown, budget: policy.StopBudget()}
	for _, w := range policy.Waves {
		s.waves = append(s.waves, w.Name)
	}
	for _, t := range targets {
		s.pods = append(s.pods, newMember(t.Spec, t.Graph, policy.WaveOf(t.Spec)))
	}
	s.simulate = func(graphs [][]ordering.Pod) []ordering.Span {
		layout := Layout(targets, policy)
		for i := range layout {
			layout[i].Pods = graphs[i]
		}
		return ordering.SimulateWaves(policy.StopBudget(), layout)
	}
	return s
}

// Layout sorts targets into policy's waves. A plan and a real shutdown both
// divide their budget by it.
func Layout(targets []Target, policy graph.Policy) []ordering.Wave {
	layout := make([]ordering.Wave, len(policy.Waves))
	for _, t := range targets {
		i := policy.WaveOf(t.Spec)
		layout[i].Pods, layout[i].Reserve = append(layout[i].Pods, t.Graph), policy.Waves[i].Reserve
		if t.Serves {
			layout[i].Settle = policy.SettleOf(i)
		}
	}
	return layout
}

func atOnce(graphs [][]ordering.Pod) []ordering.Span {
	return ordering.SimulateGroups([]ordering.Group{{Period: ordering.Never, Pods: graphs[0]}})
}
