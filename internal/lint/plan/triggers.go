package plan

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/ordering"
)

// Delete is the deletion of each pod through the API server, with the grace
// period of the request if it has one.
func Delete(pods []*corev1.Pod, version ordering.KubeletVersion, request ...time.Duration) Scenario {
	s := Scenario{trigger: api.Delete}
	for _, pod := range pods {
		s.pods = append(s.pods, newMember(pod, podspec.Graph(pod, version, request...), 0))
	}
	return s.inGroups(ordering.Never)
}

// StopTimeout is systemd's default time from SIGTERM to SIGKILL.
const StopTimeout = 90 * time.Second

// LeftToSystemd is a node's shutdown that nobody manages: no hooks and no order.
func LeftToSystemd(pods []*corev1.Pod, stopTimeout time.Duration) Scenario {
	s := Scenario{trigger: api.NodeShutdown, waves: []string{"left to systemd"}}
	for _, pod := range pods {
		containers := podspec.Graph(pod, 0)
		containers.Order, containers.Grace = ordering.Unordered, stopTimeout
		for i := range containers.Containers {
			containers.Containers[i].HasHook = false
		}
		s.pods = append(s.pods, newMember(pod, containers, 0))
	}
	return s.inGroups(ordering.Never)
}

// NodeShutdown is a node's shutdown without winddown. The pods of several nodes are planned node by node.
func NodeShutdown(pods []*corev1.Pod, version ordering.KubeletVersion, config kubelet.Config) Scenario {
	if !config.On() {
		return LeftToSystemd(pods, StopTimeout)
	}
	return eachNode(pods, func(p *corev1.Pod) *corev1.Pod { return p }, func(pods []*corev1.Pod) Scenario {
		return byKubelet(pods, version, config)
	})
}

func byKubelet(pods []*corev1.Pod, version ordering.KubeletVersion, config kubelet.Config) Scenario {
	s := Scenario{trigger: api.NodeShutdown}
	var periods []time.Duration
	for _, g := range config.Groups {
		periods = append(periods, g.Period)
		s.waves = append(s.waves, fmt.Sprintf("priority %d, up to %s", g.Priority, api.SecondsOf(g.Period)))
	}
	for _, pod := range pods {
		i := config.GroupOf(podspec.Priority(pod))
		request := min(config.Groups[i].Period, podspec.Grace(pod))
		s.pods = append(s.pods, newMember(pod, podspec.Graph(pod, version, request), i))
	}
	return s.inGroups(periods...)
}

// Stop is "winddown stop": every pod at once, in the strict order.
func Stop(pods []graph.Pod) Scenario {
	s := Scenario{trigger: api.Winddown}
	for _, pod := range pods {
		s.pods = append(s.pods, newMember(pod.Spec, pod.Containers, 0))
	}
	return s.inGroups(ordering.Never)
}

// Winddown is a node's shutdown by winddown. The pods of several nodes are planned node by node.
func Winddown(pods []graph.Pod, policy graph.Policy) Scenario {
	return eachNode(pods, specOf, func(pods []graph.Pod) Scenario { return byWinddown(pods, policy) })
}

func specOf(p graph.Pod) *corev1.Pod { return p.Spec }

func byWinddown(pods []graph.Pod, policy graph.Policy) Scenario {
	g := graph.New(pods, policy)
	s := Scenario{trigger: api.Winddown, budget: policy.StopBudget()}
	for _, w := range policy.Waves {
		s.waves = append(s.waves, w.Name)
	}
	for _, n := range g.Nodes {
		m := newMember(n.Spec, n.Containers, n.Wave)
		m.place = n
		s.pods = append(s.pods, m)
	}
	s.simulate = func(containers func(int) ordering.Pod) graph.Course { return g.Simulate(policy.Budget, containers) }
	return s
}

// inGroups has s's waves stop as the kubelet's priority groups do, each within its period.
func (s Scenario) inGroups(periods ...time.Duration) Scenario {
	s.simulate = func(containers func(int) ordering.Pod) (course graph.Course) {
		groups, places := make([]ordering.Group, len(periods)), make([]int, len(s.pods))
		for i, m := range s.pods {
			g := &groups[m.wave]
			places[i], g.Period, g.Pods = len(g.Pods), periods[m.wave], append(g.Pods, containers(i))
		}
		spans := ordering.SimulateGroups(groups)
		for _, span := range spans {
			course.Waves = append(course.Waves, graph.Span{Start: span.Start, End: span.End})
		}
		for i, m := range s.pods {
			course.Pods = append(course.Pods, graph.Stop{At: spans[m.wave].StopAt, Events: spans[m.wave].Pods[places[i]]})
		}
		return course
	}
	return s
}
