//go:build linux

package rig

import (
	"context"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/test/actors"
)

// RollCall asks every pod of a set five times a second, ready or not, and keeps the
// fewest that answered.
type RollCall struct {
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu     sync.Mutex
	fewest int
}

// StartRollCall calls the pods made from one of the actors' pods, from this node.
func (n *Node) StartRollCall(pod *corev1.Pod) *RollCall {
	ctx, cancel := context.WithTimeout(n.t.Context(), trafficLimit)
	r := &RollCall{cancel: cancel, fewest: math.MaxInt}
	n.t.Cleanup(func() { r.Stop() })
	client := newClient(n.Dialer(), 3*time.Second)
	r.wg.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-tick {
			members := n.Pods(pod)
			r.wg.Go(func() { r.call(client, members) })
		}
	})
	return r
}

func (r *RollCall) call(client *http.Client, members []corev1.Pod) {
	var answers atomic.Int32
	var wg sync.WaitGroup
	for _, member := range members {
		wg.Go(func() {
			if ip := member.Status.PodIP; ip != "" && ask(client, hostPort(ip, actors.Port), "/ready") == nil {
				answers.Add(1)
			}
		})
	}
	wg.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fewest = min(r.fewest, int(answers.Load()))
}

// Stop ends the calls, and returns the fewest pods that answered one.
func (r *RollCall) Stop() int {
	r.cancel()
	r.wg.Wait()
	return r.fewest
}
