package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/winddown-dev/winddown/internal/controller/turns"
)

type metrics struct {
	registry                    *prometheus.Registry
	leader, standstill, pending prometheus.Gauge
	actions, verdicts           *prometheus.CounterVec
	stages                      *prometheus.GaugeVec
	rolls                       turns.RollMetrics
}

func newMetrics() metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: "winddown_" + name, Help: help})
	}
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "winddown_" + name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: "winddown_" + name, Help: help}, labels)
	}
	return metrics{
		registry:   registry,
		leader:     gauge("controller_leader", "Whether this replica acts."),
		standstill: gauge("controller_standstill", "Whether too many nodes are not ready for it to delete."),
		pending:    gauge("controller_pending_actions", "What the last sweep found to do."),
		stages:     gauges("controller_nodes", "Nodes, by the stage of their shutdown.", "stage"),
		rolls: turns.RollMetrics{
			Phase:       gauges("roll_info", "The phase of each roll that is not over, and of the newest that is.", "roll", "phase"),
			Nodes:       gauges("roll_nodes", "The nodes of those rolls, by their state.", "roll", "state"),
			ExpectedEnd: gauges("roll_expected_end_timestamp_seconds", "When the running roll is expected to end.", "roll"),
		},
		actions:  counter("controller_actions_total", "Actions, by kind and result.", "action", "result"),
		verdicts: counter("guard_verdicts_total", "Deletes and evictions of pods with a handover or a surge, by verdict.", "verdict"),
	}
}
