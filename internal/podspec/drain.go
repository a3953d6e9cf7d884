package podspec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

// Drain is the shutdown time that a server's own settings give it after its stop signal.
type Drain struct {
	// Delay is how long it goes on taking requests, and Limit how long it then waits for those under way.
	Delay, Limit Setting
}

// Setting is a flag, variable or annotation as it was written. It has no name if it is not set.
type Setting struct {
	Name  string
	Value time.Duration
}

// Total is the longest that the server means to take.
func (d Drain) Total() time.Duration { return d.Delay.Value + d.Limit.Value }

type phase bool

const delay, limit phase = true, false

// drainSetting is one way to set a shutdown time.
type drainSetting struct {
	// name is a flag if it begins with a dash. Any other is the end of a flag, property
	// or variable, whatever its case and punctuation.
	name  string
	phase phase
	// unit is that of a bare number, and 0 if a bare number is not understood.
	unit time.Duration
	// program, if any, has to be named before the flag or in the image.
	program string
}

var drainSettings = []drainSetting{
	{"--graceful-timeout", limit, time.Second, ""},        // Gunicorn, Hypercorn
	{"timeout-graceful-shutdown", limit, time.Second, ""}, // Uvicorn
	{"--timeout", limit, time.Second, "sidekiq"},
	{"-t", limit, time.Second, "sidekiq"},
	{"PM2_KILL_TIMEOUT", limit, time.Millisecond, ""},
	{"spring.lifecycle.timeout-per-shutdown-phase", limit, time.Millisecond, ""},
	{"quarkus.shutdown.delay", delay, time.Second, ""},
	{"quarkus.shutdown.timeout", limit, time.Second, ""},
	{"DOTNET_shutdownTimeoutSeconds", limit, time.Second, ""},
	{"ASPNETCORE_shutdownTimeoutSeconds", limit, time.Second, ""},
	{"lifeCycle.requestAcceptGraceTimeout", delay, time.Second, ""}, // Traefik
	{"lifeCycle.graceTimeOut", limit, time.Second, ""},
	{"--shutdown-grace-period", delay, time.Second, "nginx-ingress-controller"},
	{"KONG_NGINX_MAIN_worker_shutdown_timeout", limit, time.Second, ""},
	{"terminationDrainDuration", delay, 0, ""}, // Istio
	{"min-sigterm-delay", delay, 0, ""},        // the proxies of Cloud SQL and AlloyDB
	{"max-sigterm-delay", limit, 0, ""},
	{"-term_timeout", limit, 0, ""},
	{"--shutdown-delay-duration", delay, 0, ""},        // kube-apiserver, and the servers built on its library
	{"shutdown-delay", delay, 0, ""},                   // Loki, VictoriaMetrics
	{"server.graceful-shutdown-timeout", limit, 0, ""}, // Loki, Mimir
	{"http.maxGracefulShutdownDuration", limit, 0, ""}, // VictoriaMetrics
	{"--http-grace-period", limit, 0, "thanos"},
	{"--grpc-grace-period", limit, 0, "thanos"},
	{"graceful-shutdown-limit-secs", limit, time.Second, ""}, // Vector
	{"RUNNER_GRACEFUL_STOP_TIMEOUT", limit, time.Second, ""}, // GitHub's runners
	{"BUILDKITE_CANCEL_GRACE_PERIOD", limit, time.Second, ""},
	{"N8N_GRACEFUL_SHUTDOWN_TIMEOUT", limit, time.Second, ""},
	{"RESQUE_PRE_SHUTDOWN_TIMEOUT", limit, time.Second, ""},
	{"RESQUE_TERM_TIMEOUT", limit, time.Second, ""},
	{"GOOD_JOB_SHUTDOWN_TIMEOUT", limit, time.Second, ""},
	{"SIDEKIQ_TIMEOUT", limit, time.Second, ""},
	{"GUNICORN_GRACEFUL_TIMEOUT", limit, time.Second, ""},
	{"worker_soft_shutdown_timeout", limit, time.Second, ""}, // Celery
	{"--worker-shutdown-timeout", limit, time.Millisecond, "dramatiq"},
	{"TUNNEL_GRACE_PERIOD", limit, 0, ""}, // cloudflared
	// Any program's, if the name says what it is for, and the name or the value has the unit.
	{"graceful-shutdown-timeout", limit, 0, ""},
	{"graceful-shutdown-timeout-seconds", limit, time.Second, ""},
	{"graceful-shutdown-timeout-ms", limit, time.Millisecond, ""},
	{"graceful-stop-timeout", limit, 0, ""},
}

// drainAnnotations are the pod's annotations that set the shutdown time of a mesh's proxy.
var drainAnnotations = map[string][]drainSetting{
	"linkerd-proxy":    {{name: "config.linkerd.io/shutdown-grace-period", unit: time.Second}},
	"kuma-sidecar":     {{name: "kuma.io/sidecar-drain-time"}},
	"consul-dataplane": {{name: "consul.hashicorp.com/sidecar-proxy-lifecycle-shutdown-grace-period-seconds", unit: time.Second}},
	"daprd":            {{name: "dapr.io/block-shutdown-duration", phase: delay}, {name: "dapr.io/graceful-shutdown-seconds", unit: time.Second}},
}

// IstioConfigAnnotation holds the settings of Istio's proxy, as YAML.
const IstioConfigAnnotation = "proxy.istio.io/config"

// DrainOf reads c's shutdown time off its flags, its variables and its pod's
// annotations. A server's defaults do not count, as a file may override them.
func DrainOf(pod *corev1.Pod, c *corev1.Container) (d Drain) {
	texts := slices.Concat(c.Command, c.Args)
	if c.Name == "istio-proxy" {
		// As a native sidecar it drains in its hook, and exits at its signal.
		if c.RestartPolicy != nil || Mentions(c, istioWaitsForIdle) || istioWaitsForIdle.MatchString(pod.Annotations[IstioConfigAnnotation]) {
			return d
		}
		texts = append(texts, pod.Annotations[IstioConfigAnnotation])
	}
	for _, s := range drainAnnotations[c.Name] {
		d.note(s, s.name, pod.Annotations[s.name])
	}
	for _, o := range numericOptions(texts, c.Env) {
		if i := slices.IndexFunc(drainSettings, func(s drainSetting) bool { return o.sets(s, c.Image) }); i >= 0 {
			d.note(drainSettings[i], o.name, o.value)
		}
	}
	return d
}

// IstioIdlePattern matches the setting by which Istio's proxy exits with its last connection, and not after a set time.
const IstioIdlePattern = `EXIT_ON_ZERO_ACTIVE_CONNECTIONS\W*true`

var istioWaitsForIdle = regexp.MustCompile(IstioIdlePattern)

// note keeps the longest setting of each phase.
func (d *Drain) note(s drainSetting, name, text string) {
	kept := &d.Limit
	if s.phase == delay {
		kept = &d.Delay
	}
	if value, ok := ParseDuration(text, s.unit); ok && value >= kept.Value {
		*kept = Setting{name, value}
	}
}

func (o option) sets(s drainSetting, image string) bool {
	if s.name[0] != '-' {
		return endsInLetters(o.name, s.name)
	}
	names := func(text string) bool { return strings.Contains(text, s.program) }
	return o.name == s.name && (names(image) || slices.ContainsFunc(o.before, names))
}

// endsInLetters is [strings.HasSuffix] over letters only, in either case.
func endsInLetters(text, suffix string) bool {
	punctuation := func(r rune) bool { return !unicode.IsLetter(r) }
	for {
		text, suffix = strings.TrimRightFunc(text, punctuation), strings.TrimRightFunc(suffix, punctuation)
		if text == "" || suffix == "" || !strings.EqualFold(text[len(text)-1:], suffix[len(suffix)-1:]) {
			return suffix == ""
		}
		text, suffix = text[:len(text)-1], suffix[:len(suffix)-1]
	}
}

// ParseDuration reads "90s", "PT90S" or a bare number of units. It is false for
// anything else, and for a time that is negative or endless.
func ParseDuration(text string, unit time.Duration) (time.Duration, bool) {
	if n, err := strconv.ParseUint(text, 10, 31); err == nil {
		return min(time.Duration(n)*unit, longestGrace), unit > 0 || n == 0
	}
	d, err := time.ParseDuration(strings.TrimPrefix(strings.ToLower(text), "pt"))
	return d, err == nil && d >= 0 && d < longestGrace
}
