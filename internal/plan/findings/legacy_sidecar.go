package findings

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

// proxies are known by their container's name or their image's. Each has how long
// it goes on serving after its stop signal by default.
var proxies = map[string]time.Duration{
	"istio-proxy": 5 * time.Second, "proxyv2": 5 * time.Second,
	"linkerd-proxy": 0, "kuma-sidecar": 0, "consul-dataplane": 0, "envoy-sidecar": 0, "aws-appmesh-envoy": 0, "daprd": 0,
	"cloud-sql-proxy": 0, "cloudsql-proxy": 0, "gce-proxy": 0, "alloydb-auth-proxy": 0,
}

var (
	// lingers matches a setting that has a proxy outlast its stop signal.
	lingers = regexp.MustCompile(`EXIT_ON_ZERO_ACTIVE_CONNECTIONS\W*true|terminationDrainDuration|(?i)min.sigterm.delay|block-shutdown-duration`)
	// dismisses matches a Job's way of ending its proxy.
	dismisses = regexp.MustCompile(`(?i)quitquitquit|/shutdown|linkerd-await|scuttle|\b(p?kill|killall)\b|ISTIO_QUIT_API`)
)

var legacySidecar = rule{report.Rule{
	ID: "legacy-sidecar", Severity: report.Warning,
	Summary: "A well-known proxy is a main container, and not a sidecar.",
	Detail:  "It is signalled beside the application, which loses its network or database while it still needs them. In a Job it keeps the pod from finishing. Known are the proxies of Istio, Linkerd, Kuma, Consul, App Mesh, Dapr, Cloud SQL and AlloyDB. One with a hook or a setting that makes it linger is left alone.",
}, func(s subject) (found []finding) {
	var app *report.Container
	for i, c := range s.plan.Containers {
		if _, isProxy := drainOf(podspec.Container(s.spec, c.Name)); !isProxy && c.Role == string(ordering.Main) && (app == nil || *c.EndAt > *app.EndAt) {
			app = &s.plan.Containers[i]
		}
	}
	for _, c := range s.plan.Containers {
		if _, isProxy := drainOf(podspec.Container(s.spec, c.Name)); !isProxy || c.Role != string(ordering.Main) || app == nil {
			continue
		}
		if message := s.harmOf(c, *app); message != "" {
			found = append(found, finding{container: c.Name, message: message, remedy: remedy(
				"Make it a sidecar, or have its injector do so. That moves it from containers to:",
				"initContainers:", "  - name: "+yamlText(c.Name), "    restartPolicy: Always")})
		}
	}
	return found
}}

func drainOf(c *corev1.Container) (time.Duration, bool) {
	if drain, ok := proxies[c.Name]; ok {
		return drain, true
	}
	drain, ok := proxies[podspec.ImageName(c.Image)]
	return drain, ok
}

// harmOf says what proxy does to app, the last of the others to end, or is empty.
func (s subject) harmOf(proxy, app report.Container) string {
	spec := podspec.Container(s.spec, proxy.Name)
	if podspec.IsJob(s.spec) && !slices.ContainsFunc(s.spec.Spec.Containers, func(c corev1.Container) bool { return mentions(&c, dismisses) }) {
		return fmt.Sprintf("This proxy runs on after %q has finished, so the Job never completes.", app.Name)
	}
	drain, _ := drainOf(spec)
	if exit, declared := podspec.DeclaredExit(s.spec, spec); declared {
		drain = min(exit.Duration, (*proxy.KillAt - *proxy.SignalAt).Duration())
	}
	signal, end := s.since(proxy.SignalAt), s.since(app.EndAt)
	gone := signal + report.SecondsOf(drain)
	switch {
	case podspec.HookLength(s.spec, spec).Assumed || mentions(spec, lingers) || lingers.MatchString(s.spec.Annotations["proxy.istio.io/config"]):
		return ""
	case end > gone:
		return fmt.Sprintf("This proxy is signalled at %s and gone by %s, but %q runs until at least %s: %s without it.", signal, gone, app.Name, end, end-gone)
	case app.Assumed && signal <= s.since(app.SignalAt):
		return fmt.Sprintf("This proxy is signalled at %s, as early as %q, and is gone by %s however long that needs it.", signal, app.Name, gone)
	default:
		return ""
	}
}

// mentions looks at c's command, arguments and environment.
func mentions(c *corev1.Container, pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(slices.Concat(c.Command, c.Args), pattern.MatchString) ||
		slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return pattern.MatchString(v.Name + "=" + v.Value) })
}
