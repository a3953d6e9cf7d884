// Package controller is the cluster side. It gives nodes their turns to shut down and
// prepares them, carries rolls out, starts pods' replacements ahead of their eviction, does for the pods of a
// node what that node can no longer do, and serves the guard.
//
// It touches pods, Nodes, NodeShutdowns, Rolls, Events and its Lease, and its own listeners.
package controller

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/controller/turns"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/web"
)

// restartPause lies between a lost Lease and the next try for it.
const restartPause = time.Second

// Options are a controller's settings.
type Options struct {
	Policy
	Turns turns.Limits
	// DryRun logs each action, gives no turns, and writes nothing.
	DryRun             bool
	DeletionsPerSecond float64
	// Kubeconfig is empty for a pod's service account. APIServer then replaces the Service's address.
	Kubeconfig, APIServer string
	// Namespace has the Lease, and the guard's Secret.
	Namespace string
	// Listen is for health and metrics. GuardListen is empty to serve no guard.
	Listen, GuardListen string
}

// replica is what lasts for as long as the process.
type replica struct {
	Options
	// name stays the same, so that a leader whose API server was away need not wait for its own Lease.
	name      string
	api       *kube.Client
	deletions *rate.Limiter
	debts     debts
	metrics   metrics
	synced    atomic.Bool
	log       *zap.Logger
}

// Run serves until ctx ends. Every replica guards, and one leads.
//
// A manager ends when it loses its Lease, as it does while the only API server reboots. It
// is made anew here, since the kubelet would wait longer and longer to restart a process.
func Run(ctx context.Context, options Options, log *zap.Logger) error {
	hostname, _ := os.Hostname() // the suffix alone is unique
	identity := kubelet.Identity{Kubeconfig: options.Kubeconfig, APIServer: options.APIServer}
	r := &replica{
		Options: options, name: fmt.Sprintf("%s_%.8s", hostname, rand.Text()), api: kube.New(func() kubelet.Identity { return identity }), metrics: newMetrics(), log: log,
		deletions: rate.NewLimiter(rate.Limit(options.DeletionsPerSecond), max(1, int(options.DeletionsPerSecond*sweepInterval.Seconds()))),
	}
	config, err := kube.RESTConfig(identity)
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return web.Serve(ctx, listener, nil, r.routes()) })
	group.Go(func() error {
		for again := true; again; again = clock.Sleep(ctx, restartPause) {
			manager, err := r.newManager(ctx, kube.Configure(config))
			if err != nil {
				return err
			}
			if err := manager.Start(ctx); ctx.Err() == nil {
				log.Warn("starting over", zap.Error(err))
			}
		}
		return nil
	})
	return group.Wait()
}

func (r *replica) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /livez", web.Check(func() bool { return true }, ""))
	mux.Handle("GET /readyz", web.Check(r.synced.Load, "the cluster has not been listed yet"))
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return mux
}
