package findings

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/labelindex"
	"github.com/winddown-dev/winddown/internal/manifest"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// serviceIndex has the Services that proxy requests.
type serviceIndex struct {
	labelindex.Selectors[*corev1.Service]
}

func indexServices(set *manifest.Set) serviceIndex {
	index, monitors, routed := serviceIndex{labelindex.Selectors[*corev1.Service]{}}, labelindex.Selectors[*manifest.Monitor]{}, map[objectName]bool{}
	for i, m := range set.Monitors {
		monitors.Add(m.Namespace, m.Selector, &set.Monitors[i])
	}
	for _, route := range set.Routes {
		routed[objectName{route.Ingress.Namespace, route.Service}] = true
	}
	for i, s := range set.Services {
		exposed := routed[objectName{s.Namespace, s.Name}] || s.Spec.Type == corev1.ServiceTypeLoadBalancer
		if proxiesRequests(s) && (exposed || !isOnlyScraped(s, slices.Collect(monitors.Selecting(s.Namespace, s.Labels)))) {
			index.Add(s.Namespace, labels.SelectorFromValidatedSet(s.Spec.Selector), &set.Services[i])
		}
	}
	return index
}

// isOnlyScraped reports whether Prometheus is the one client that the manifests show for s.
func isOnlyScraped(s corev1.Service, monitors []*manifest.Monitor) bool {
	return monitoringService.MatchString(s.Name) || (len(monitors) > 0 && !slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
		return !forMonitoring.MatchString(p.Name) && !slices.ContainsFunc(monitors, func(m *manifest.Monitor) bool { return slices.Contains(m.Ports, p.Name) })
	}))
}

// monitoringService matches the name of one that is there for its metrics. That of metrics-server is not.
var monitoringService = regexp.MustCompile(`exporter|(^|-)metrics(-service|-svc)?$`)

// forMonitoring matches the name of a port whose clients only look on, and try again.
var forMonitoring = regexp.MustCompile(`metric|exporter|telemetry|^prom(etheus)?$`)

func proxiesRequests(s corev1.Service) bool {
	return len(s.Spec.Selector) > 0 && s.Spec.ClusterIP != corev1.ClusterIPNone && s.Spec.Type != corev1.ServiceTypeExternalName &&
		(len(s.Spec.Ports) == 0 || slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
			return !forMonitoring.MatchString(p.Name) && !forMonitoring.MatchString(p.TargetPort.StrVal)
		}))
}

// selecting returns the first Service that selects pod, or nil.
func (index serviceIndex) selecting(pod *corev1.Pod) *corev1.Service {
	for s := range index.Selecting(pod.Namespace, pod.Labels) {
		return s
	}
	return nil
}

// mayServe reports whether c declares a port that service sends to. If no container
// does, any may listen on a port that is given by number, and none on a named one.
func mayServe(pod *corev1.Pod, c *corev1.Container, service *corev1.Service) bool {
	if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return receives(&c, service) }) {
		return receives(c, service)
	}
	return len(service.Spec.Ports) == 0 || slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.TargetPort.StrVal == "" })
}

func receives(c *corev1.Container, service *corev1.Service) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(sp corev1.ServicePort) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
			target := sp.TargetPort
			return (target.StrVal != "" && p.Name == target.StrVal) || p.ContainerPort == target.IntVal || (target.String() == "0" && p.ContainerPort == sp.Port)
		})
	})
}

// ForShutdown prepares manifests for a plan of winddown's. They do not show where other
// replicas run, or which nodes may mount a claim.
func ForShutdown(set *manifest.Set, policy graph.Policy) []graph.Pod {
	pods, services := graph.FromSpecs(set.Specs()), indexServices(set)
	for i, pod := range pods {
		around := graph.Surroundings{Held: podspec.WhyHeld(pod.Spec, nil)}
		if podspec.HasPersistentVolume(pod.Spec) && pod.Spec.Annotations[api.ReplaceAnnotation] != api.ReplaceFirst {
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
