package findings

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/graph"
	"github.com/winddown-dev/winddown/ordering"
)

// servesOn matches a setting that has a server go on accepting after its signal.
var servesOn = regexp.MustCompile(`(?i)shutdown.?delay|lame.?duck|requestAcceptGraceTimeout|pre.?shutdown`)

var trafficRace = rule{report.Rule{
	ID: "traffic-race", Severity: report.Warning,
	Summary: "A Service selects the pod, and nothing delays its stop signal.",
	Detail:  "A delete signals the pod and withdraws its address at the same time, and proxies send it requests until they have caught up. --traffic-delay says how long that takes, as for a cloud's load balancer, and a shorter delay then counts too. Headless Services, and those with only metrics ports, do not count.",
}, func(s subject) []finding {
	service := s.services.selecting(s.spec)
	if service == nil {
		return nil
	}
	// A hook on any container that may serve it is taken to be the delay.
	var server *report.Container
	for i, c := range s.plan.Containers {
		spec := podspec.Container(s.spec, c.Name)
		if c.Role != string(ordering.Main) || (!receives(spec, service) && slices.ContainsFunc(s.spec.Spec.Containers, func(c corev1.Container) bool { return receives(&c, service) })) {
			continue
		}
		if mentions(spec, servesOn) || (podspec.HookLength(s.spec, spec).Assumed && !quitsAtOnce(podspec.PreStop(spec))) {
			return nil
		}
		if server == nil || *c.SignalAt > *server.SignalAt {
			server = &s.plan.Containers[i]
		}
	}
	if server == nil {
		return nil
	}
	if declared := cmp.Or(graph.TrafficDelay(s.spec.Annotations), graph.TrafficDelay(service.Annotations)); declared != nil {
		if s.TrafficDelay = *declared; s.trigger == report.Winddown {
			s.Settle = *declared
		}
	}
	delay, needed := s.since(server.SignalAt)+report.SecondsOf(s.Settle), report.SecondsOf(s.TrafficDelay)
	if delay > 0 && delay >= needed {
		return nil
	}
	f := finding{
		container: server.Name, field: "preStop",
		message: fmt.Sprintf("Service %q selects it, and it is signalled at 0s, while proxies still send it requests.", service.Name),
	}
	if needed > 0 {
		f.message = fmt.Sprintf("Service %q sends it requests for %s, but it is signalled after %s: %s too early.", service.Name, needed, delay, needed-delay)
	}
	sleep := max(5, wholeSeconds(needed))
	f.remedy = remedy("Give the container this hook:", SleepHook(sleep))
	if podspec.Grace(s.spec) < podspec.Seconds(sleep)+allowance {
		f.remedy = remedy(fmt.Sprintf("Make terminationGracePeriodSeconds at least %d, and give the container this hook:", sleep+int64(allowance.Seconds())), SleepHook(sleep))
	}
	return []finding{f}
}}

// quitsAtOnce reports whether a hook ends its server after nothing but its sleeps.
// An httpGet may well drain first.
func quitsAtOnce(hook *corev1.LifecycleHandler) bool {
	_, quits := hookQuits(hook)
	return quits && hook.Exec != nil && slices.ContainsFunc(hook.Exec.Command, closesListener.MatchString)
}

var closesListener = regexp.MustCompile(`\b(nginx|apachectl|httpd|p?kill|killall)\b`)

// receives reports whether c declares a port that service sends to.
func receives(c *corev1.Container, service *corev1.Service) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(sp corev1.ServicePort) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
			target := sp.TargetPort
			return (target.StrVal != "" && p.Name == target.StrVal) || p.ContainerPort == target.IntVal || (target.String() == "0" && p.ContainerPort == sp.Port)
		})
	})
}
