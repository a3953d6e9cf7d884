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
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/web"
	"github.com/winddown-dev/winddown/ordering"
)

// How many requests to a route are served at a time.
const (
	maxWatchers = 64
	maxReaders  = 16
	maxCheckers = 2
)

// server answers on the TCP port.
type server struct {
	*core
	observer *observer
	learner  *learner
	coverage *coverage
	verdicts *verdicts
	examiner *examiner
	// reportedVersion is the kubelet's, as the Node last had it.
	reportedVersion atomic.Pointer[string]
}

// publicRoutes are served over TCP, and change nothing.
func (s *server) publicRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /livez", web.Check(s.observer.healthy, "the agent is stuck"))
	mux.Handle("GET /readyz", web.Check(s.observer.runtimeUp.Load, "the container runtime is not reachable"))
	mux.Handle("GET /v1/serving", web.Check(func() bool { return s.manager.Stopping() == nil }, "the node is shutting down"))
	mux.Handle("GET /metrics", s.metricsHandler())
	mux.Handle("GET /v1/addresses", s.local(s.addressesHandler()))
	mux.Handle("GET /v1/status", s.local(s.statusHandler()))
	mux.Handle("GET /v1/plan", s.local(web.Limit(maxReaders, s.servePlan)))
	mux.Handle("GET /v1/check", s.local(web.Limit(maxCheckers, s.verdicts.ServeHTTP)))
	mux.Handle("GET /v1/report", s.local(web.Limit(maxReaders, s.serveReport)))
	return mux
}

// local keeps a route that names pods to clients on loopback.
func (s *server) local(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if client, err := netip.ParseAddrPort(r.RemoteAddr); !s.settings.Expose && (err != nil || !client.Addr().IsLoopback()) {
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
func (s *server) addressesHandler() http.HandlerFunc {
	stream := web.Limit(maxWatchers, func(w http.ResponseWriter, r *http.Request) {
		for addresses, changed := s.observer.table.Addresses(); send(w, addresses); addresses, changed = s.observer.table.Addresses() {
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
		addresses, _ := s.observer.table.Addresses()
		send(w, addresses)
	}
}

// servePlan predicts by default what would stop the pods: winddown if it
// enforces, and otherwise their deletion.
func (s *server) servePlan(w http.ResponseWriter, r *http.Request) {
	trigger := api.Delete
	if s.settings.Mode == config.Enforce {
		trigger = api.Winddown
	}
	byKubelet := func(scenario func([]*corev1.Pod) plan.Scenario) api.Document {
		pods := s.observer.withLearned(s.observer.snapshot())
		return inventory.Annotate(scenario(inventory.SpecsAsRunning(pods)).Predict(), pods)
	}
	switch cmp.Or(api.Trigger(r.URL.Query().Get("trigger")), trigger) {
	case api.Delete:
		send(w, byKubelet(func(specs []*corev1.Pod) plan.Scenario { return plan.Delete(specs, s.kubeletVersion(r.Context())) }))
	case api.Winddown:
		send(w, s.manager.Plan(s.observer.withLearned(s.observer.spareOwn(s.observer.snapshot())), s.settings.ShutdownPolicy()))
	case api.NodeShutdown:
		kubelet, err := s.host.KubeletConfig()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		send(w, byKubelet(func(specs []*corev1.Pod) plan.Scenario {
			return plan.NodeShutdown(specs, s.kubeletVersion(r.Context()), kubelet)
		}))
	default:
		http.Error(w, "trigger: want delete, node-shutdown or winddown", http.StatusBadRequest)
	}
}

// kubeletVersion asks each time, since the kubelet may be upgraded under the agent.
func (s *server) kubeletVersion(ctx context.Context) ordering.KubeletVersion {
	if s.host.Node != nil {
		if node, err := s.host.Node(ctx); err == nil {
			s.reportedVersion.Store(new(node.Status.NodeInfo.KubeletVersion))
		}
	}
	return plan.KubeletOf(*cmp.Or(s.reportedVersion.Load(), new("")))
}

func (s *server) serveReport(w http.ResponseWriter, _ *http.Request) {
	switch doc, err := s.lastReport(); {
	case errors.Is(err, fs.ErrNotExist):
		http.Error(w, "no shutdown has been recorded on this node", http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		send(w, doc)
	}
}
