package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/web"
	"github.com/winddown-dev/winddown/ordering"
)

// How many requests to a route are served at a time.
const (
	maxWatchers = 64
	maxReaders  = 16
	maxCheckers = 2
)

// publicRoutes are served over TCP, and change nothing.
func (a *Agent) publicRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /livez", web.Check(a.healthy, "the agent is stuck"))
	mux.Handle("GET /readyz", web.Check(a.runtimeUp.Load, "the container runtime is not reachable"))
	mux.Handle("GET /v1/serving", web.Check(func() bool { return a.manager.Stopping() == nil }, "the node is shutting down"))
	mux.Handle("GET /metrics", a.metricsHandler())
	mux.Handle("GET /v1/addresses", a.local(a.addressesHandler()))
	mux.Handle("GET /v1/status", a.local(a.statusHandler()))
	mux.Handle("GET /v1/plan", a.local(web.Limit(maxReaders, a.servePlan)))
	mux.Handle("GET /v1/check", a.local(web.Limit(maxCheckers, a.verdicts.ServeHTTP)))
	mux.Handle("GET /v1/report", a.local(web.Limit(maxReaders, a.serveReport)))
	return mux
}

// local keeps a route that names pods to clients on loopback.
func (a *Agent) local(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if client, err := netip.ParseAddrPort(r.RemoteAddr); !a.settings.Expose && (err != nil || !client.Addr().IsLoopback()) {
			http.Error(w, "served on loopback only, unless the agent runs with --expose", http.StatusForbidden)
			return
		}
		next(w, r)
	}
}

// send writes one line of JSON, and is false if the client has gone.
func send[T any](w http.ResponseWriter, v T) bool {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(v) == nil && http.NewResponseController(w).Flush() == nil
}

// addressesHandler lets a slow watcher skip to the latest table, so nothing waits for it.
func (a *Agent) addressesHandler() http.HandlerFunc {
	stream := web.Limit(maxWatchers, func(w http.ResponseWriter, r *http.Request) {
		for addresses, changed := a.table.Addresses(); send(w, addresses); addresses, changed = a.table.Addresses() {
			select {
			case <-changed:
			case <-r.Context().Done():
				return
			}
		}
	})
	return func(w http.ResponseWriter, r *http.Request) {
		if watch, _ := strconv.ParseBool(r.URL.Query().Get("watch")); watch {
			stream(w, r)
			return
		}
		addresses, _ := a.table.Addresses()
		send(w, addresses)
	}
}

// servePlan predicts by default what would stop the pods: winddown if it
// enforces, and otherwise their deletion.
func (a *Agent) servePlan(w http.ResponseWriter, r *http.Request) {
	trigger := api.Delete
	if a.settings.Mode == config.Enforce {
		trigger = api.Winddown
	}
	byKubelet := func(scenario func([]*corev1.Pod) plan.Scenario) api.Document {
		pods := a.withLearned(a.snapshot())
		return inventory.Annotate(scenario(inventory.SpecsAsRunning(pods)).Predict(), pods)
	}
	switch cmp.Or(api.Trigger(r.URL.Query().Get("trigger")), trigger) {
	case api.Delete:
		send(w, byKubelet(func(specs []*corev1.Pod) plan.Scenario { return plan.Delete(specs, a.kubeletVersion(r.Context())) }))
	case api.Winddown:
		send(w, a.manager.Plan(a.withLearned(a.spareOwn(a.snapshot())), a.settings.ShutdownPolicy()))
	case api.NodeShutdown:
		kubelet, err := a.host.KubeletConfig()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		send(w, byKubelet(func(specs []*corev1.Pod) plan.Scenario {
			return plan.NodeShutdown(specs, a.kubeletVersion(r.Context()), kubelet)
		}))
	default:
		http.Error(w, "trigger: want delete, node-shutdown or winddown", http.StatusBadRequest)
	}
}

// kubeletVersion asks each time, since the kubelet may be upgraded under the agent.
func (a *Agent) kubeletVersion(ctx context.Context) ordering.KubeletVersion {
	if a.host.Node != nil {
		if node, err := a.host.Node(ctx); err == nil {
			a.reportedVersion.Store(new(node.Status.NodeInfo.KubeletVersion))
		}
	}
	return plan.KubeletOf(*cmp.Or(a.reportedVersion.Load(), new("")))
}

func (a *Agent) lastReport() (api.Document, error) {
	if run := a.manager.Stopping(); run != nil {
		return run.Report(), nil
	}
	return shutdown.LastReport(a.settings.StateDir).Load()
}

func (a *Agent) serveReport(w http.ResponseWriter, _ *http.Request) {
	switch doc, err := a.lastReport(); {
	case errors.Is(err, fs.ErrNotExist):
		http.Error(w, "no shutdown has been recorded on this node", http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		send(w, doc)
	}
}
