package findings

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
)

var drainExceedsGrace = rule{api.Rule{
	ID: "drain-exceeds-grace", Severity: api.Warning,
	Summary: "A server's own shutdown time is longer than the time that it has before SIGKILL.",
	Detail: "The server is killed while it still believes that it has time to finish its work. winddown reads the flags, variables and annotations that set this time for " +
		"Gunicorn, Hypercorn, Uvicorn, Sidekiq, PM2, Spring Boot, Quarkus, .NET, Traefik, ingress-nginx, Kong, kube-apiserver, Loki, Mimir, Thanos, VictoriaMetrics and Vector, " +
		"for GitHub's runners, Buildkite's agent, n8n, Resque, GoodJob, Celery, Dramatiq and cloudflared, for any graceful shutdown timeout that names its unit, " +
		"and for the proxies of Istio, Linkerd, Kuma, Consul, Dapr, Cloud SQL and AlloyDB. winddown does not read config files, and does not report a server that is left at its default.",
}, func(s subject) (found []finding) {
	for _, c := range s.plan.Containers {
		found = append(found, s.overrun(podspec.Container(s.spec, c.Name), s.since(c.SignalAt), *c.KillAt-*c.SignalAt)...)
	}
	for _, in := range podspec.Injections(s.spec) {
		if in.Pending {
			signal := api.SecondsOf(podspec.HookLength(s.spec, in.Spec).AtLeast)
			found = append(found, s.overrun(in.Spec, signal, max(0, api.Seconds(s.plan.GracePeriodSeconds)-signal))...)
		}
	}
	return found
}}

// overrun judges a container that is killed some time after its signal.
func (s subject) overrun(c *corev1.Container, signal, has api.Seconds) []finding {
	drain := podspec.DrainOf(s.spec, c)
	if _, declared := podspec.DeclaredExit(s.spec, c); declared || api.SecondsOf(drain.Total()) <= has {
		return nil
	}
	var names []string
	for _, setting := range []podspec.Setting{drain.Delay, drain.Limit} {
		if setting.Value > 0 {
			names = append(names, setting.Name)
		}
	}
	needed := wholeSeconds(signal + api.SecondsOf(drain.Total()+spare))
	return []finding{{
		container: c.Name, field: "command", remedy: s.timeFor(needed),
		message: fmt.Sprintf("It is given %s to shut down by %s, but is killed %s after its stop signal.", api.SecondsOf(drain.Total()), strings.Join(names, " and "), has),
	}}
}
