package agent

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/node/inventory"
)

// described has each metric that the collector may send.
var described []*prometheus.Desc

func describe(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("winddown_"+name, help, labels, nil)
	described = append(described, desc)
	return desc
}

// No label names a pod, since metrics are served off loopback too.
var (
	podsMetric      = describe("pods", "Pods on this node, by where their spec came from: api, file, cache or runtime.", "source")
	addressesMetric = describe("addresses", "Pod addresses, by state: ready, not_ready or terminating.", "state")
	runtimeMetric   = describe("runtime_up", "Whether the container runtime answers.")
	apiMetric       = describe("api_server_up", "Whether the watch on this node's pods is connected.")
	enforcingMetric = describe("enforcing", "Whether winddown would carry a shutdown out.")
	heldMetric      = describe("inhibitor_held", "Whether winddown holds logind's delay lock.")
	limitMetric     = describe("inhibitor_limit_seconds", "How long logind lets a shutdown be delayed.")
	progressMetric  = describe("shutdown_in_progress", "Whether a shutdown is under way or being held.")
	gracefulMetric  = describe("graceful_shutdown", "Whether the node will shut down gracefully, as doctor says without examining containers.")
	findingsMetric  = describe("doctor_findings", "What doctor finds in the node, by ID.", "id")

	safeMetric          = describe("reboot_safe", "Whether the last check found a reboot of this node safe.")
	checkFindingsMetric = describe("check_findings", "What the last check found, by ID and severity.", "id", "severity")
	controllerMetric    = describe("agent_reaches_controller", "Whether the controller answered the last check.")
	checkTimeMetric     = describe("check_timestamp_seconds", "When the last check was made.")

	lastInfoMetric       = describe("last_shutdown_info", "What set the last shutdown off, and how it ended.", "cause", "outcome")
	lastStartMetric      = describe("last_shutdown_start_timestamp_seconds", "When the last shutdown began.")
	lastDurationMetric   = describe("last_shutdown_duration_seconds", "How long the last shutdown took.")
	lastPlannedMetric    = describe("last_shutdown_planned_seconds", "How long the last shutdown was planned to take.")
	lastContainersMetric = describe("last_shutdown_containers", "Containers in the last shutdown, by how they ended: exited, killed or left_running.", "result")
	lastHarmMetric       = describe("last_shutdown_harm", "What users lost through the last shutdown, by kind.", "id")
	lastStepsMetric      = describe("last_shutdown_steps", "Steps of the last shutdown, by phase and result.", "phase", "result")
)

func (s *server) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, s.learner.terminations, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func (s *server) metricsHandler() http.Handler {
	return promhttp.HandlerFor(s.registry(), promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// collector reads the agent's state at each scrape.
type collector struct{ *server }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range described {
		descs <- desc
	}
}

type gauges chan<- prometheus.Metric

func (g gauges) set(desc *prometheus.Desc, value float64, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (g gauges) flag(desc *prometheus.Desc, on bool) {
	g.set(desc, map[bool]float64{true: 1}[on])
}

func (g gauges) counts(desc *prometheus.Desc, counts map[string]int) {
	for label, n := range counts {
		g.set(desc, float64(n), label)
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	g := gauges(metrics)
	sources := map[string]int{}
	for _, source := range []inventory.Source{inventory.FromAPI, inventory.FromFile, inventory.FromCache, inventory.FromRuntime} {
		sources[string(source)] = 0
	}
	for _, pod := range c.observer.snapshot() {
		sources[string(pod.Source)]++
	}
	g.counts(podsMetric, sources)

	addresses, _ := c.observer.table.Addresses()
	var terminating int
	for _, address := range addresses.NotReady {
		if address.Terminating {
			terminating++
		}
	}
	g.counts(addressesMetric, map[string]int{"ready": len(addresses.Ready), "not_ready": len(addresses.NotReady) - terminating, "terminating": terminating})

	g.flag(runtimeMetric, c.observer.runtimeUp.Load())
	g.flag(apiMetric, c.host.Watch != nil && c.host.Watch.Connected())
	g.flag(progressMetric, c.manager.Current() != nil)
	g.flag(enforcingMetric, c.coverage.logind != nil && !c.coverage.logind.ObserveOnly())
	if c.coverage.logind != nil {
		g.flag(heldMetric, c.coverage.logind.Held())
		g.set(limitMetric, c.coverage.logind.Limit().Seconds())
	}
	if d := c.examiner.diagnose(); d != nil {
		g.diagnosis(*d)
	}
	clock.Nudge(c.verdicts.scraped)
	if v := c.verdicts.last.Load(); v != nil {
		g.verdict(*v)
	}
	if doc, err := c.lastReport(); err == nil && doc.Shutdown != nil {
		g.shutdown(doc)
	}
}

func (g gauges) diagnosis(d api.Diagnosis) {
	g.flag(gracefulMetric, d.Graceful)
	found := map[string]int{}
	for _, rule := range doctor.NodeRules {
		found[rule.ID] = 0
	}
	for _, f := range d.Findings {
		found[f.ID]++
	}
	g.counts(findingsMetric, found)
}

func (g gauges) verdict(v verdict) {
	if answers, known := v.controllerAnswers(); known {
		g.flag(controllerMetric, answers)
	}
	if v.check == nil {
		return
	}
	g.flag(safeMetric, v.check.Safe)
	g.set(checkTimeMetric, float64(v.at.Unix()))
	found := map[[2]string]int{}
	for _, f := range v.check.Findings {
		found[[2]string{f.ID, string(f.Severity)}]++
	}
	for labels, n := range found {
		g.set(checkFindingsMetric, float64(n), labels[:]...)
	}
}

func (g gauges) shutdown(doc api.Document) {
	s := doc.Shutdown
	g.set(lastInfoMetric, 1, string(s.Cause), string(s.Outcome))
	g.set(lastStartMetric, float64(s.StartedAt.Unix()))
	g.set(lastDurationMetric, float64(doc.Seconds))
	g.set(lastPlannedMetric, float64(s.PlannedSeconds))

	harm := map[string]int{}
	for _, id := range api.HarmIDs {
		harm[string(id)] = 0
	}
	for _, h := range s.Harm {
		harm[string(h.ID)]++
	}
	g.counts(lastHarmMetric, harm)

	var containers int
	steps := map[[2]string]int{}
	tally := func(list []api.Step) {
		for _, step := range list {
			steps[[2]string{string(step.Phase), string(step.Result)}]++
		}
	}
	tally(s.Steps)
	for _, p := range doc.Pods {
		containers += len(p.Containers)
		tally(p.Steps)
	}
	killed, left := doc.Killed(), doc.LeftRunning()
	g.counts(lastContainersMetric, map[string]int{"exited": containers - killed - left, "killed": killed, "left_running": left})
	for labels, n := range steps {
		g.set(lastStepsMetric, float64(n), labels[:]...)
	}
}
