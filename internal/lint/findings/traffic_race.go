package findings

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/ordering"
)

var trafficRace = rule{api.Rule{
	ID: "traffic-race", Severity: api.Warning,
	Summary: "A server stops taking requests while its Service still sends it some.",
	Detail: "A delete signals the pod and withdraws its address at the same time, and proxies send it requests until they have caught up. Any delay is enough for kube-proxy. " +
		"A load balancer needs longer: plan reads the draining time that is set for AWS load balancers with IP targets, Azure Application Gateway and GKE's BackendConfig. " +
		"That time is an upper bound, since it is meant for the requests under way. If you have measured less, or have another load balancer, give the time with `--traffic-delay` or the annotation winddown.dev/traffic-delay. " +
		"A server that is known to go on serving after its stop signal is left alone: one with a shutdown delay among its flags or variables, the proxies of Istio and Kuma, CoreDNS, Gatekeeper, and the servers of Knative and Tekton. " +
		"So are Jobs, a pod that nothing replaces, a single replica that has to stop before its replacement starts, exporters, well-known databases, headless Services, and Services that only Prometheus calls. " +
		"A manifest does not show a delay in a server's own code, or an entrypoint that ignores the signal. The finding is therefore only a note, unless the time that traffic needs is known, " +
		"or the server is known to stop accepting at once, as nginx, Apache httpd, HAProxy, Envoy, Caddy, Traefik, Tomcat, Gunicorn, Uvicorn, Hypercorn and Puma do.",
}, func(s subject) []finding {
	if podspec.IsJob(s.spec) || podspec.Owner(s.spec) == "" || (s.replicas == 1 && stopsBeforeItsReplacement(s.spec)) {
		return nil
	}
	if s.trigger == api.NodeShutdown && !s.Kubelet.On() {
		return nil // systemd runs no hook, so none would help
	}
	var worst race
	for service := range s.services.Selecting(s.spec.Namespace, s.spec.Labels) {
		if r, races := s.raceWith(service); races && (worst.service == nil || r.needed > worst.needed) {
			worst = r
		}
	}
	if worst.service == nil {
		return nil
	}
	f := finding{container: worst.server.Name, field: "preStop", message: s.describe(worst), remedy: s.delayFor(worst)}
	if worst.needed == 0 && !s.closesAtOnce(worst.server) {
		f.severity = api.Note
	}
	return []finding{f}
}}

// stopsBeforeItsReplacement reports whether pod's Service is without it for a while, whatever delays its stop.
func stopsBeforeItsReplacement(pod *corev1.Pod) bool {
	return podspec.Owner(pod) == "StatefulSet" || pod.Annotations[api.ReplaceAnnotation] == api.ReplaceAfter
}

// closesAtOnce reports whether c is known to stop accepting as soon as it is told to stop.
func (s subject) closesAtOnce(c *corev1.Container) bool {
	hook := podspec.PreStop(c)
	return podspec.ClosesAtItsSignal(c) || podspec.DrainOf(s.spec, c).Delay.Name != "" || (hook != nil && (hook.Sleep != nil || quitsAtOnce(hook)))
}

// race is a server that serves for less time after its withdrawal than a Service needs.
type race struct {
	service        *corev1.Service
	server         *corev1.Container
	serves, needed api.Seconds
	byBalancer     bool
}

// raceWith takes the container that serves longest for the server, as it may stand in front of the others.
func (s subject) raceWith(service *corev1.Service) (race, bool) {
	r, settle := race{service: service}, s.Settle
	r.needed, r.byBalancer = api.SecondsOf(max(s.TrafficDelay, s.balancers[service])), s.balancers[service] > s.TrafficDelay
	if declared := cmp.Or(graph.TrafficDelay(s.spec.Annotations), graph.TrafficDelay(service.Annotations)); declared != nil {
		if r.needed, r.byBalancer = api.SecondsOf(*declared), false; s.trigger == api.Winddown {
			settle = *declared
		}
	}
	for _, c := range s.plan.Containers {
		spec := podspec.Container(s.spec, c.Name)
		if c.Role != string(ordering.Main) || !mayServe(s.spec, spec, service) || podspec.Idles(spec) || podspec.IsDataStore(spec) || strings.Contains(podspec.ImageName(spec.Image), "exporter") {
			continue
		}
		after, known := s.servesAfterSignal(spec)
		if !known {
			return r, false
		}
		if serves := s.since(c.SignalAt) + api.SecondsOf(settle+after); r.server == nil || serves > r.serves {
			r.server, r.serves = spec, serves
		}
	}
	return r, r.server != nil && (r.serves == 0 || r.serves < r.needed)
}

// servesOn matches what shows that a server goes on accepting after its signal.
var servesOn = regexp.MustCompile(`(?i)shutdown.?delay|delay.?shutdown|lame.?duck|requestAcceptGraceTimeout|pre.?shutdown|` + podspec.IstioIdlePattern +
	`|^CONFIG_OBSERVABILITY_NAME=` + // Knative's library, which Tekton uses too, serves until requests stop arriving
	`|^serve-hostname$`) // Kubernetes' own test server, which serves for 60 s more

// servesOnImages do so as they are usually set up: CoreDNS with lameduck in its Corefile, and Gatekeeper by default.
var servesOnImages = []string{"coredns", "gatekeeper"}

// servesAfterSignal is how long c takes requests after its stop signal. It is false
// if c may do so for any time, or if its hook may be a delay or is bound to fail.
func (s subject) servesAfterSignal(c *corev1.Container) (time.Duration, bool) {
	if deafness, _ := podspec.Deafness(s.spec, c); deafness.RunsOn() || podspec.HookObstacle(s.spec, c) != "" ||
		(podspec.HookLength(s.spec, c).Assumed && !quitsAtOnce(podspec.PreStop(c))) {
		return 0, false
	}
	if delay := podspec.DrainOf(s.spec, c).Delay; delay.Name != "" {
		return delay.Value, true
	}
	drain, _ := proxyDrain(c)
	return drain, !podspec.Mentions(c, servesOn) && !slices.Contains(servesOnImages, podspec.ImageName(c.Image))
}

// quitsAtOnce reports whether a hook ends its server after nothing but its sleeps.
// An httpGet may well drain first.
func quitsAtOnce(hook *corev1.LifecycleHandler) bool {
	_, quits := hookQuits(hook)
	return quits && hook.Exec != nil && slices.ContainsFunc(hook.Exec.Command, closesListener.MatchString)
}

var closesListener = regexp.MustCompile(`\b(nginx|apachectl|httpd|p?kill|killall)\b`)

func (s subject) describe(r race) string {
	var text string
	switch early := r.needed - r.serves; {
	case r.byBalancer:
		text = fmt.Sprintf("The load balancer of Service %q drains it for %s, but it stops taking requests after %s: %s too early.", r.service.Name, r.needed, r.serves, early)
	case r.needed > 0:
		text = fmt.Sprintf("Service %q sends it requests for %s, but it is signalled after %s: %s too early.", r.service.Name, r.needed, r.serves, early)
	case s.closesAtOnce(r.server):
		text = fmt.Sprintf("Service %q selects it, and it stops accepting at 0s, while proxies still send it requests.", r.service.Name)
	default:
		text = fmt.Sprintf("Service %q selects it, and it is signalled at 0s, while proxies still send it requests. Those fail, unless it goes on accepting after its signal.", r.service.Name)
	}
	if hook := podspec.PreStop(r.server); hook != nil && hook.Sleep != nil && !s.Version.Sleeps() && s.trigger != api.Winddown {
		text += " This kubelet ignores its sleep hook."
	}
	return text
}

func (s subject) delayFor(r race) string {
	sleep := max(shortestSleep, wholeSeconds(r.needed))
	if podspec.Grace(s.spec) < podspec.Seconds(sleep)+allowance {
		return s.sleepHook(fmt.Sprintf("Make terminationGracePeriodSeconds at least %d, and give the container this hook", sleep+int64(allowance.Seconds())), r.server, sleep)
	}
	return s.sleepHook("Give the container this hook", r.server, sleep)
}
