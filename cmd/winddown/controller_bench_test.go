//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/test/standin"
)

// BenchmarkController runs the binary against the largest cluster of BenchmarkCheck. Twenty nodes
// ask for the turn one after another, and none gives it back. Each is timed until its answer.
func BenchmarkController(b *testing.B) {
	cluster := largeCluster(5000)
	reads := cluster.Serve(b)
	var peak uint64
	var took []time.Duration
	for b.Loop() {
		desk := &turnDesk{tb: b, reads: reads, requests: make(chan *corev1.Node), answers: make(chan string, 1000)}
		server := httptest.NewServer(desk)
		cmd := exec.Command("winddown", "controller", "--listen=127.0.0.1:0", "--kubeconfig="+standin.Kubeconfig(b, server.URL))
		require.NoError(b, cmd.Start())
		desk.ask(cluster.Nodes()[0]) // this waits for the cluster to be listed
		for i := range 20 {
			took = append(took, desk.ask(cluster.Nodes()[100+i*200]))
		}
		process, err := procfs.NewProc(cmd.Process.Pid)
		require.NoError(b, err)
		status, err := process.NewStatus()
		require.NoError(b, err)
		peak = max(peak, status.VmHWM)
		require.NoError(b, cmd.Process.Signal(os.Interrupt))
		require.NoError(b, cmd.Wait())
		server.Close()
	}
	slices.Sort(took)
	b.ReportMetric(float64(peak>>20), "MiB")
	b.ReportMetric(took[len(took)/2].Seconds(), "s-median-turn")
	b.ReportMetric(took[len(took)-1].Seconds(), "s-slowest-turn")
}

// turnDesk adds watches and writes to a stand-in API server. It accepts each write, and keeps only those to Nodes.
type turnDesk struct {
	tb       testing.TB
	reads    http.Handler
	requests chan *corev1.Node
	// answers has the name of each new NodeShutdown.
	answers chan string
	// askers has the Nodes that have asked, by name.
	askers sync.Map
}

func (d *turnDesk) ask(node *corev1.Node) time.Duration {
	node = node.DeepCopy()
	node.APIVersion, node.Kind, node.ResourceVersion = "v1", "Node", "1"
	node.Annotations[api.RequestAnnotation] = string(kube.Encode(resource.Request{ID: "1", Cause: api.Logind, Returns: true, WaitSeconds: 300}))
	d.askers.Store(node.Name, node)
	d.requests <- node
	t0 := time.Now()
	select {
	case name := <-d.answers:
		require.Equal(d.tb, node.Name, name)
	case <-time.After(5 * time.Minute):
		require.Fail(d.tb, "the controller does not answer")
	}
	return time.Since(t0)
}

func (d *turnDesk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	kind := path.Base(r.URL.Path)
	switch asker, hasAsked := d.askers.Load(kind); {
	case r.FormValue("watch") != "":
		d.watch(w, r, map[string]chan *corev1.Node{"nodes": d.requests}[kind])
	case hasAsked:
		d.serveNode(w, r, asker.(*corev1.Node))
	case r.Method == http.MethodPatch:
		fmt.Fprint(w, `{}`)
	case r.Method != http.MethodGet:
		body, _ := io.ReadAll(r.Body)
		var record resource.NodeShutdown
		if strings.Contains(r.URL.Path, "nodeshutdowns") && assert.NoError(d.tb, json.Unmarshal(body, &record)) {
			if record.ResourceVersion == "" {
				d.answers <- record.Name
			}
			record.ResourceVersion = "1"
			body = kube.Encode(record)
		}
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(body)
	case kind == "nodeshutdowns":
		fmt.Fprint(w, `{"apiVersion": "winddown.dev/v1", "kind": "NodeShutdownList"}`)
	case strings.Contains(r.URL.Path, "/leases/"):
		w.WriteHeader(http.StatusNotFound)
	default:
		d.reads.ServeHTTP(w, r)
	}
}

// serveNode has the watch repeat a patch, or the controller would send it again in each pass.
func (d *turnDesk) serveNode(w http.ResponseWriter, r *http.Request, node *corev1.Node) {
	if node = node.DeepCopy(); r.Method == http.MethodPatch && assert.NoError(d.tb, json.NewDecoder(r.Body).Decode(node)) {
		d.askers.Store(node.Name, node)
		select {
		case d.requests <- node:
		case <-r.Context().Done():
		}
	}
	_, _ = w.Write(kube.Encode(node))
}

func (d *turnDesk) watch(w http.ResponseWriter, r *http.Request, changes <-chan *corev1.Node) {
	for http.NewResponseController(w).Flush() == nil {
		select {
		case node := <-changes:
			fmt.Fprintf(w, `{"type": "MODIFIED", "object": %s}`, kube.Encode(node))
		case <-r.Context().Done():
			return
		}
	}
}
