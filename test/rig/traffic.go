//go:build linux

package rig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/test/actors"
)

const (
	requestsPerSecond = 20
	// trafficLimit ends traffic that its test forgot.
	trafficLimit = 15 * time.Minute
)

// Traffic is a client of one Service in a cluster. Unlike a [Load] it asks 20 times
// a second whether or not there is an endpoint, so an outage counts as failures.
type Traffic struct {
	node   *Node
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu sync.Mutex
	// backends are where requests go in turn, by the source that named them.
	backends map[string][]string
	// streak counts the requests served since the last failure.
	streak   int
	failures []failure
}

type failure struct {
	sent time.Time
	err  error
}

// ThroughKubeProxy asks a Service's cluster IP from this node.
func (n *Node) ThroughKubeProxy(service string) *Traffic {
	n.t.Helper()
	t, _ := n.startTraffic(n.Dialer())
	t.route(service, hostPort(n.serviceObject(service).Spec.ClusterIP, actors.Port))
	return t
}

// Through asks whatever listens on an address, from this node.
func (n *Node) Through(address string) *Traffic {
	t, _ := n.startTraffic(n.Dialer())
	t.route(address, address)
	return t
}

// ThroughIngress asks a Service's pods from this node as an ingress controller
// does: directly, and only while they are listed as ready.
func (n *Node) ThroughIngress(service string) *Traffic {
	n.t.Helper()
	t, ctx := n.startTraffic(n.Dialer())
	route := func(slice string, ips []string) {
		var backends []string
		for _, ip := range ips {
			backends = append(backends, hostPort(ip, actors.Port))
		}
		t.route(slice, backends...)
	}
	options := metav1.ListOptions{ResourceVersion: "0", LabelSelector: discoveryv1.LabelServiceName + "=" + service}
	t.wg.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick { // it outlasts a restart of the API server
			if w, err := n.API.DiscoveryV1().EndpointSlices(namespace).Watch(ctx, options); err == nil {
				followReady(w, route)
			}
		}
	})
	return t
}

// ThroughLoadBalancer asks a Service with the external traffic policy Local from
// beside the cluster. Each second it polls every node's health check port, and
// requests go to the node port of those that passed.
func (n *Node) ThroughLoadBalancer(service string) *Traffic {
	n.t.Helper()
	spec, dial := n.serviceObject(service).Spec, dialFrom(n.network.namespace)
	t, ctx := n.startTraffic(dial)
	client := newClient(dial, 2*time.Second)
	for number := 1; number <= n.network.size; number++ {
		ip := nodeIP(number)
		t.wg.Go(func() {
			for tick := time.Tick(time.Second); ctx.Err() == nil; <-tick {
				if ask(client, hostPort(ip, spec.HealthCheckNodePort), "/healthz") == nil {
					t.route(ip, hostPort(ip, spec.Ports[0].NodePort))
				} else {
					t.route(ip)
				}
			}
		})
	}
	return t
}

func (n *Node) serviceObject(name string) *corev1.Service {
	service, err := n.API.CoreV1().Services(namespace).Get(n.t.Context(), name, metav1.GetOptions{})
	require.NoError(n.t, err)
	return service
}

func (n *Node) startTraffic(dial DialFunc) (*Traffic, context.Context) {
	ctx, cancel := context.WithTimeout(n.t.Context(), trafficLimit)
	t := &Traffic{node: n, cancel: cancel, backends: map[string][]string{}}
	n.t.Cleanup(t.Stop)
	client := newClient(dial, 5*time.Second)
	t.wg.Go(func() {
		tick := time.Tick(time.Second / requestsPerSecond)
		for turn := 0; ctx.Err() == nil; turn++ {
			<-tick
			t.wg.Go(func() { t.request(client, turn) })
		}
	})
	return t, ctx
}

func (t *Traffic) route(source string, backends ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.backends[source] = backends
}

// Backends returns where requests go now.
func (t *Traffic) Backends() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(t.backends))...)))
}

func (t *Traffic) request(client *http.Client, turn int) {
	sent, err := time.Now(), errors.New("no backend")
	if backends := t.Backends(); len(backends) > 0 {
		err = ask(client, backends[turn%len(backends)], "/ready")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streak++; err != nil {
		t.streak = 0
		t.failures = append(t.failures, failure{sent, err})
	}
}

// AwaitSteady returns once each client has had two more seconds' worth of requests
// served in a row, which is longer than kube-proxy puts a change off.
func AwaitSteady(clients ...*Traffic) {
	for _, t := range clients {
		t.mu.Lock()
		t.streak = 0
		t.mu.Unlock()
	}
	for _, t := range clients {
		t.node.Until("requests are served", func() bool {
			t.mu.Lock()
			defer t.mu.Unlock()
			return t.streak >= 2*requestsPerSecond
		})
	}
}

// FailedSince returns the requests that were sent since t0 and have failed.
func (t *Traffic) FailedSince(t0 time.Time) (failed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.failures {
		if f.sent.After(t0) {
			failed = append(failed, fmt.Sprintf("at %.2fs: %v", f.sent.Sub(t0).Seconds(), f.err))
		}
	}
	return failed
}

// Stop ends the traffic, and returns when the last request has had its outcome.
func (t *Traffic) Stop() {
	t.cancel()
	t.wg.Wait()
}

func hostPort(ip string, port int32) string { return net.JoinHostPort(ip, strconv.Itoa(int(port))) }

func newClient(dial DialFunc, timeout time.Duration) *http.Client {
	// A Transport lets a dial outlast its request, and each of these holds a thread.
	bounded := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return dial(ctx, network, address)
	}
	return &http.Client{Timeout: timeout, Transport: &http.Transport{DialContext: bounded, DisableKeepAlives: true}}
}

func ask(client *http.Client, address, path string) error {
	resp, err := client.Get("http://" + address + path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("get %s%s: %s", address, path, resp.Status)
	}
	return nil
}
