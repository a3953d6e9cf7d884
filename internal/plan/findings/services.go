package findings

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/plan/manifest"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/graph"
)

type label struct{ namespace, key, value string }

// serviceIndex has the Services that proxy requests, each under the rarest label
// of its selector. A pod is thus tried against few of them.
type serviceIndex map[label][]*corev1.Service

func indexServices(services []corev1.Service) serviceIndex {
	counts := map[label]int{}
	for _, s := range services {
		for key, value := range s.Spec.Selector {
			counts[label{s.Namespace, key, value}]++
		}
	}
	index := serviceIndex{}
	for i, s := range services {
		if !proxiesRequests(s.Spec) {
			continue
		}
		labelOf := func(key string) label { return label{s.Namespace, key, s.Spec.Selector[key]} }
		rarest := labelOf(slices.MinFunc(slices.Sorted(maps.Keys(s.Spec.Selector)), func(a, b string) int { return counts[labelOf(a)] - counts[labelOf(b)] }))
		index[rarest] = append(index[rarest], &services[i])
	}
	return index
}

func proxiesRequests(s corev1.ServiceSpec) bool {
	return len(s.Selector) > 0 && s.ClusterIP != corev1.ClusterIPNone && s.Type != corev1.ServiceTypeExternalName &&
		(len(s.Ports) == 0 || slices.ContainsFunc(s.Ports, func(p corev1.ServicePort) bool { return !strings.Contains(p.Name+p.TargetPort.StrVal, "metrics") }))
}

// selecting returns a Service that selects pod, always the same one, or nil.
func (index serviceIndex) selecting(pod *corev1.Pod) *corev1.Service {
	for _, key := range slices.Sorted(maps.Keys(pod.Labels)) {
		for _, s := range index[label{pod.Namespace, key, pod.Labels[key]}] {
			if labels.ValidatedSetSelector(s.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				return s
			}
		}
	}
	return nil
}

// ForShutdown prepares manifests for a plan of winddown's. They do not show where other
// replicas run, or which nodes may mount a claim.
func ForShutdown(set *manifest.Set, policy graph.Policy) []graph.Pod {
	pods, services := graph.FromSpecs(set.Specs()), indexServices(set.Services)
	for i, pod := range pods {
		var around graph.Surroundings
		if podspec.HasPersistentVolume(pod.Spec) && pod.Spec.Annotations[podspec.ReplaceAnnotation] != podspec.ReplaceFirst {
			around.OneCopy = "only one node may be able to mount its volume"
		}
		if s := services.selecting(pod.Spec); s != nil {
			around.Services = []graph.Service{graph.ServiceOf(s)}
		}
		if pods[i].Move = graph.Decide(pod.Spec, around, policy); pods[i].Move.Eviction != graph.EvictFirst {
			pods[i].Move.Services = nil
		}
	}
	return pods
}
