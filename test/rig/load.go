//go:build linux

package rig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/winddown-dev/winddown/test/actors"
)

// loadLimit ends a load that its test forgot.
const loadLimit = 5 * time.Minute

// Load is a client that sends 50 requests a second to each address that the
// EndpointSlices list as ready. It is no process of the node's, so it sees the
// whole of a shutdown.
type Load struct {
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu       sync.Mutex
	ready    map[string][]string // by slice
	emptied  time.Time
	served   int
	failures []string
}

// StartLoad returns once that many addresses are taking requests.
func (n *Node) StartLoad(addresses int) *Load {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), loadLimit)
	l := &Load{cancel: cancel, ready: map[string][]string{}}
	n.t.Cleanup(func() { l.Stop() })
	w, err := n.API.DiscoveryV1().EndpointSlices(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0", LabelSelector: discoveryv1.LabelServiceName + "!=kubernetes"})
	require.NoError(n.t, err)
	l.wg.Go(func() { followReady(w, l.list) })

	client := newClient(n.Dialer(), 5*time.Second)
	l.wg.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
			for _, ip := range l.Ready() {
				l.wg.Go(func() { l.request(client, ip) })
			}
		}
	})
	n.Until("the load is being served", func() bool {
		ready := len(l.Ready())
		l.mu.Lock()
		defer l.mu.Unlock()
		return ready == addresses && l.served > 25*addresses
	})
	return l
}

// followReady passes on the ready addresses of each EndpointSlice that changes.
func followReady(w watch.Interface, changed func(slice string, ready []string)) {
	defer w.Stop()
	for event := range w.ResultChan() {
		slice, ok := event.Object.(*discoveryv1.EndpointSlice)
		if !ok {
			continue
		}
		var ready []string
		for _, e := range slice.Endpoints {
			if event.Type != watch.Deleted && e.Conditions.Ready != nil && *e.Conditions.Ready {
				ready = append(ready, e.Addresses...)
			}
		}
		changed(slice.Name, ready)
	}
}

func (l *Load) list(slice string, ready []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(ready) == 0 && len(l.ready[slice]) > 0 {
		l.emptied = time.Now()
	}
	l.ready[slice] = ready
}

func (l *Load) request(client *http.Client, ip string) {
	resp, err := client.Get("http://" + net.JoinHostPort(ip, strconv.Itoa(actors.Port)) + "/ready")
	if err == nil {
		err = resp.Body.Close()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failures = append(l.failures, fmt.Sprint(time.Now().Format("15:04:05.000 "), err))
	} else {
		l.served++
	}
}

// Ready returns the addresses that were last listed as ready.
func (l *Load) Ready() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []string
	for _, ips := range l.ready {
		all = slices.Concat(all, ips)
	}
	return all
}

// Emptied returns when a slice last lost the last of its ready addresses.
func (l *Load) Emptied() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.emptied
}

// Stop ends the load, and returns the requests that failed.
func (l *Load) Stop() []string {
	l.cancel()
	l.wg.Wait()
	return l.failures
}
