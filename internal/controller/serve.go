package controller

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/winddown-dev/winddown/internal/controller/webhook"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/web"
)

const (
	leaseName = "winddown-controller"
	guardName = "winddown-guard"
)

type metrics struct {
	registry                    *prometheus.Registry
	leader, standstill, pending prometheus.Gauge
	actions, verdicts           *prometheus.CounterVec
}

func newMetrics() metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: "winddown_" + name, Help: help})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: "winddown_" + name, Help: help}, labels)
	}
	return metrics{
		registry:   registry,
		leader:     gauge("controller_leader", "Whether this replica acts."),
		standstill: gauge("controller_standstill", "Whether too many nodes are not ready for it to delete."),
		pending:    gauge("controller_pending_actions", "What the last sweep found to do."),
		actions:    counter("controller_actions_total", "Actions, by kind and result.", "action", "result"),
		verdicts:   counter("guard_verdicts_total", "Deletes and evictions of pods with a handover or a surge, by verdict.", "verdict"),
	}
}

// Run serves until ctx ends. Every replica guards, and one leads.
func (c *Controller) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	listen := func(address string, config *tls.Config, handler http.Handler) {
		group.Go(func() error {
			l, err := net.Listen("tcp", address)
			if err != nil {
				return err
			}
			return web.Serve(ctx, l, config, handler)
		})
	}
	group.Go(func() error {
		c.fleet.Run(ctx)
		return nil
	})

	mux := http.NewServeMux()
	mux.Handle("GET /livez", web.Check(func() bool { return true }, ""))
	mux.Handle("GET /readyz", web.Check(c.fleet.Synced, "the cluster has not been listed yet"))
	mux.Handle("GET /metrics", promhttp.HandlerFor(c.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	listen(c.options.Listen, nil, mux)

	if c.options.GuardListen != "" {
		certificates := &webhook.Certificates{Store: kube.Webhook{Client: c.api, Namespace: c.options.Namespace, Name: guardName}, Log: c.log}
		group.Go(func() error {
			certificates.Run(ctx)
			return nil
		})
		observe := func(verdict string) { c.metrics.verdicts.WithLabelValues(verdict).Inc() }
		listen(c.options.GuardListen, &tls.Config{GetCertificate: certificates.Get, MinVersion: tls.VersionTLS12},
			certificates.OnlyAPIServer(&webhook.Guard{Cluster: c.api, Fleet: c.fleet, SurgeTimeout: c.options.SurgeTimeout, Observe: observe, Log: c.log}))
	}

	group.Go(func() error {
		if c.options.DryRun { // it must not keep a real one from leading
			c.lead(ctx)
			return nil
		}
		hostname, _ := os.Hostname() // the suffix alone is unique
		return c.api.Lead(ctx, c.options.Namespace, leaseName, fmt.Sprintf("%s_%.8s", hostname, rand.Text()), c.log, c.lead)
	})
	return group.Wait()
}
