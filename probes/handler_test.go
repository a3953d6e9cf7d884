package probes

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var namedPort = intstr.FromString("web")

// targetAt returns a container whose port "web" is l's.
func targetAt(l net.Listener) Target {
	port := int32(netip.MustParseAddrPort(l.Addr().String()).Port())
	return Target{IP: "127.0.0.1", Container: &corev1.Container{Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: port}}}}
}

func (t Target) try(tb testing.TB, h corev1.ProbeHandler) error {
	return t.Probe(tb.Context(), &corev1.Probe{ProbeHandler: h, TimeoutSeconds: 60})
}

func get(path string, headers ...corev1.HTTPHeader) *corev1.HTTPGetAction {
	return &corev1.HTTPGetAction{Path: path, Port: namedPort, HTTPHeaders: headers}
}

func TestHTTPProbeResults(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hops, _ := strconv.Atoi(r.FormValue("hops"))
		status, _ := strconv.Atoi(r.FormValue("status"))
		switch {
		case r.URL.Path == "/elsewhere":
			http.Redirect(w, r, "http://localhost:1/", http.StatusFound)
		case r.URL.Path == "/cut":
			w.Header().Set("Content-Length", "100")
		case hops > 0:
			http.Redirect(w, r, fmt.Sprintf("/?hops=%d&status=%d", hops-1, status), http.StatusFound)
		default:
			w.WriteHeader(status)
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{
		"/?status=200":         "<nil>",
		"?status=399":          "<nil>",
		"/?status=400":         "HTTP status 400",
		"/?hops=9&status=200":  "<nil>",
		"/?hops=1&status=503":  "HTTP status 503",
		"/?hops=10&status=200": "stopped after 10 redirects",
		"/elsewhere":           "<nil>",
		"/cut":                 "not carried out: unexpected EOF",
		// A path cannot send the request to another host.
		"//localhost:1/?status=200": "<nil>",
	} {
		assert.Equal(t, want, fmt.Sprint(targetAt(server.Listener).try(t, corev1.ProbeHandler{HTTPGet: get(path)})), path)
	}
}

func TestHTTPRequests(t *testing.T) {
	seen := make(chan *http.Request, 1)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		w.WriteHeader(http.StatusInternalServerError)
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()

	action := get("/", []corev1.HTTPHeader{{Name: "host", Value: "shop"}, {Name: "Accept"}, {Name: "X", Value: "1"}, {Name: "x", Value: "2"}}...)
	action.Scheme = corev1.URISchemeHTTPS
	require.EqualError(t, targetAt(secure.Listener).try(t, corev1.ProbeHandler{HTTPGet: action}), "HTTP status 500")
	r := <-seen
	assert.Equal(t, "shop", r.Host)
	assert.Equal(t, http.Header{"User-Agent": {probeAgent}, "X": {"1", "2"}, "Connection": {"close"}}, r.Header)

	// A hook ignores the status, and falls back to HTTP without its credentials.
	action.HTTPHeaders = []corev1.HTTPHeader{{Name: "Authorization", Value: "secret"}}
	require.NoError(t, targetAt(plain.Listener).PreStop(t.Context(), &corev1.LifecycleHandler{HTTPGet: action}))
	assert.Equal(t, http.Header{"User-Agent": {hookAgent}, "Accept": {"*/*"}, "Connection": {"close"}}, (<-seen).Header)

	onHostNetwork := targetAt(plain.Listener)
	onHostNetwork.IP = ""
	require.ErrorContains(t, onHostNetwork.PreStop(t.Context(), &corev1.LifecycleHandler{HTTPGet: action}), "no address")
}

func TestTCPAndGRPC(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, checks := grpc.NewServer(), health.NewServer()
	checks.SetServingStatus("down", healthv1.HealthCheckResponse_NOT_SERVING)
	healthv1.RegisterHealthServer(server, checks)
	go func() { _ = server.Serve(l) }()
	defer server.Stop()

	target := targetAt(l)
	check := func(service string) error {
		return target.try(t, corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: target.Container.Ports[0].ContainerPort, Service: &service}})
	}
	connect := func(port intstr.IntOrString) error {
		return target.try(t, corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}})
	}
	require.NoError(t, check(""))
	require.EqualError(t, check("down"), "the service is NOT_SERVING")
	require.ErrorContains(t, check("unknown"), "NotFound")
	require.NoError(t, connect(namedPort))
	require.ErrorIs(t, connect(intstr.FromString("other")), errNotRun)
	server.Stop()
	require.ErrorContains(t, connect(namedPort), "refused")
}

func TestExpand(t *testing.T) {
	env := []corev1.EnvVar{{Name: "A", Value: "old"}, {Name: "A", Value: "$(B)"}, {Name: "B", Value: "b"}}
	assert.Equal(t, []string{"$(B)b", "$(A)", "$(C)", "$B"}, expand([]string{"$(A)$(B)", "$$(A)", "$(C)", "$B"}, env))
}

func TestNoPathOrSchemeChangesTheHost(t *testing.T) {
	for _, action := range []corev1.HTTPGetAction{
		{Scheme: "http://elsewhere/#"}, {Path: "http://elsewhere/"}, {Path: "//elsewhere/"}, {Path: "x://elsewhere"}, {Path: "x:elsewhere"}, {Path: "@elsewhere"},
	} {
		action.Port = intstr.FromInt32(80)
		req, err := Target{Container: &corev1.Container{}, IP: "10.0.0.5"}.request(t.Context(), &action, probeAgent)
		require.NoError(t, err)
		assert.Equal(t, "10.0.0.5:80", req.URL.Host, action)
	}
}
