package findings

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
)

// proxies are known by their container's name or their image's. Each has how long
// it goes on serving after its stop signal by default.
var proxies = map[string]time.Duration{
	"istio-proxy": 5 * time.Second, "proxyv2": 5 * time.Second, "kuma-sidecar": 30 * time.Second,
	"linkerd-proxy": 0, "consul-dataplane": 0, "envoy-sidecar": 0, "aws-appmesh-envoy": 0, "daprd": 0,
	"cloud-sql-proxy": 0, "cloudsql-proxy": 0, "gce-proxy": 0, "alloydb-auth-proxy": 0,
}

var (
	// lingers matches a setting that has a proxy outlast its stop signal.
	lingers = regexp.MustCompile(podspec.IstioIdlePattern + `|terminationDrainDuration|(?i)min.sigterm.delay|block-shutdown-duration`)
	// dismisses matches a Job's way of ending its proxy.
	dismisses = regexp.MustCompile(`(?i)quitquitquit|[/_]shutdown|/v1/quit|linkerd-await|scuttle|\b(p?kill|killall)\b|ISTIO_QUIT_API`)
	// routes matches the argument that makes Istio's proxy a gateway.
	routes = regexp.MustCompile(`^(router|waypoint)$`)
	// observes matches the name of a container that only reports on another.
	observes = regexp.MustCompile(`exporter|^fluent|^filebeat|^promtail|^log(s|ger|ging)?\b`)
)

var legacySidecar = rule{api.Rule{
	ID: "legacy-sidecar", Severity: api.Warning,
	Summary: "A well-known proxy or agent runs as a main container, and not as a native sidecar.",
	Detail: "Such a proxy gets its stop signal together with the application, which loses its network or its database while it still needs them. In a Job, the proxy keeps the pod from finishing. " +
		"winddown knows the proxies of Istio, Linkerd, Kuma, Consul, App Mesh, Dapr, Cloud SQL and AlloyDB. For a Job, plan also counts the proxies that a webhook will inject, and Vault's agent. " +
		"It takes Istio and Linkerd to inject native sidecars, as their current releases do, unless the pod says otherwise. A proxy is left alone if a hook or a setting makes it linger, or if it is the application, as in a gateway.",
}, func(s subject) (found []finding) {
	app := s.application()
	if app == nil {
		return nil
	}
	if podspec.IsJob(s.spec) && !slices.ContainsFunc(s.spec.Spec.Containers, func(c corev1.Container) bool { return podspec.Mentions(&c, dismisses) }) {
		return s.holdersOfJob(app.Name)
	}
	for _, c := range s.plan.Containers {
		if spec := podspec.Container(s.spec, c.Name); c.Role == string(ordering.Main) && s.isHelperProxy(spec) {
			if message := s.harmOf(c, *app); message != "" {
				found = append(found, finding{container: c.Name, message: message, remedy: asSidecar(moveProxy, c.Name)})
			}
		}
	}
	return found
}}

const moveProxy = "Make it a native sidecar, or have its injector do so. That moves it from containers to:"

func asSidecar(prose, container string) string {
	return remedy(prose, "initContainers:", "  - name: "+yamlText(container), "    restartPolicy: Always")
}

func proxyDrain(c *corev1.Container) (time.Duration, bool) {
	if drain, ok := proxies[c.Name]; ok {
		return drain, true
	}
	drain, ok := proxies[podspec.ImageName(c.Image)]
	return drain, ok
}

// isHelperProxy reports whether c is a known proxy that is there for another container.
func (s subject) isHelperProxy(c *corev1.Container) bool {
	_, known := proxyDrain(c)
	return known && !s.becomesNative(c) && !podspec.Mentions(c, routes) && s.spec.Annotations["inject.istio.io/templates"] != "gateway"
}

// becomesNative reports whether c only adjusts a proxy that will be injected, and so ends up wherever the injector puts that.
func (s subject) becomesNative(c *corev1.Container) bool {
	return c.Name == "istio-proxy" && c.Image == "auto" && s.spec.Annotations["sidecar.istio.io/nativeSidecar"] != "false"
}

// application returns the last to end of the main containers that may need a proxy, or nil.
// A container that only reports on a proxy before it in the pod does not need it.
func (s subject) application() (app *api.Container) {
	proxyFirst := len(s.spec.Spec.Containers) > 0 && looksLikeProxy(&s.spec.Spec.Containers[0])
	for i, c := range s.plan.Containers {
		spec := podspec.Container(s.spec, c.Name)
		_, isProxy := proxyDrain(spec)
		helps := isProxy || c.Name == "vault-agent" || podspec.ImageName(spec.Image) == "pause" || (proxyFirst && observes.MatchString(c.Name))
		if !helps && c.Role == string(ordering.Main) && (app == nil || *c.EndAt > *app.EndAt) {
			app = &s.plan.Containers[i]
		}
	}
	return app
}

// holdersOfJob finds the containers that run on after a Job's application has finished.
func (s subject) holdersOfJob(app string) (found []finding) {
	injected := map[string]bool{}
	for _, in := range podspec.Injections(s.spec) {
		injected[in.Container] = in.Asked || in.SelfEnding
		if !in.Asked || in.SelfEnding || in.MayBeNative(s.spec) || podspec.IsOn(s.spec, in.Quit) {
			continue
		}
		found = append(found, finding{
			container: in.Container, remedy: spareJob(in.Injector),
			message: fmt.Sprintf("%s injects this container. Unless it is injected as a native sidecar or told to quit, it runs on after %q has finished, and the Job never completes.", in.Product, app),
		})
	}
	for _, c := range s.spec.Spec.Containers {
		if s.isHelperProxy(&c) && !injected[c.Name] {
			found = append(found, finding{
				container: c.Name, remedy: asSidecar(moveProxy, c.Name),
				message: fmt.Sprintf("This proxy runs on after %q has finished, so the Job never completes.", app),
			})
		}
	}
	return found
}

func spareJob(in *podspec.Injector) string {
	switch {
	case len(in.Native) > 0:
		return remedy("Have it injected as a native sidecar, with this in the pod's metadata:", "annotations:", "  "+in.Native[0]+`: "true"`)
	case in.InitOnly != "":
		return remedy("Have it run only before the application starts, with this in the pod's metadata:", "annotations:", "  "+in.InitOnly+`: "true"`)
	default:
		return remedy("Have the application end it, or keep it out of the Job with this in the pod's metadata:", "annotations:", fmt.Sprintf("  %s: %q", in.Key, in.Off))
	}
}

// harmOf says what proxy does to app, the last of the others to end, or is empty.
func (s subject) harmOf(proxy, app api.Container) string {
	spec := podspec.Container(s.spec, proxy.Name)
	drain, _ := proxyDrain(spec)
	if exit, declared := podspec.DeclaredExit(s.spec, spec); declared {
		drain = exit.Duration
	}
	signal, end := s.since(proxy.SignalAt), s.since(app.EndAt)
	gone := signal + api.SecondsOf(min(drain, (*proxy.KillAt-*proxy.SignalAt).Duration()))
	switch {
	case podspec.HookLength(s.spec, spec).Assumed || podspec.Mentions(spec, lingers) || lingers.MatchString(s.spec.Annotations[podspec.IstioConfigAnnotation]) || podspec.DrainOf(s.spec, spec).Delay.Value > 0:
		return ""
	case end > gone:
		return fmt.Sprintf("This proxy is signalled at %s and gone by %s, but %q runs until at least %s: %s without it.", signal, gone, app.Name, end, end-gone)
	case app.Assumed && signal <= s.since(app.SignalAt) && gone < s.since(app.KillAt):
		return fmt.Sprintf("This proxy is signalled at %s, as early as %q, and is gone by %s however long that needs it.", signal, app.Name, gone)
	default:
		return ""
	}
}
