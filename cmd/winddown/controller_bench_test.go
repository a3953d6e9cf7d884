//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkController has a stand-in API server list 5,000 Nodes and 50,000 pods
// of 5 KB each, and then send a change of each pod. The last one strands it.
func BenchmarkController(b *testing.B) {
	const nodes, pods = 5000, 50_000
	bulk := fmt.Sprintf(`"annotations": {"bulk": %q}`, strings.Repeat("x", 2000))
	env := strings.Repeat(`{"name": "A_VARIABLE", "value": "with a value of some length"},`, 45) + `{"name": "LAST"}`
	node := func(i int) string {
		return fmt.Sprintf(`{"metadata": {"name": "node-%d", %s}, "spec": {"taints": [{"key": "node.kubernetes.io/out-of-service"}]},
			"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, i, bulk, map[bool]string{false: "True", true: "Unknown"}[i == nodes-1])
	}
	pod := func(i int, more string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "team-%d", "name": "web-5d4f8c7b9-%d", "uid": "%036d", "resourceVersion": "2", %s %s,
			"ownerReferences": [{"kind": "ReplicaSet", "name": "web-%d", "controller": true}]},
			"spec": {"nodeName": "node-%d", "containers": [{"name": "app", "env": [%s]}]}, "status": {"phase": "Running"}}`, i/500, i, i, more, bulk, i/5, i%nodes, env)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		isPods, total, item := path.Base(r.URL.Path) == "pods", nodes, node
		if isPods {
			total, item = pods, func(i int) string { return pod(i, "") }
		}
		if r.FormValue("watch") != "" {
			for i := 0; isPods && i < pods; i++ {
				fmt.Fprintf(w, `{"type": "MODIFIED", "object": %s}`, pod(i, map[bool]string{true: `"deletionTimestamp": "2020-01-01T00:00:00Z",`}[i == pods-1]))
			}
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		var items []string
		for i := from; i < min(total, from+limit); i++ {
			items = append(items, item(i))
		}
		next := map[bool]string{true: strconv.Itoa(from + limit)}[from+limit < total]
		fmt.Fprintf(w, `{"metadata": {"resourceVersion": "1", "continue": %q}, "items": [%s]}`, next, strings.Join(items, ","))
	}))
	defer server.Close()
	kubeconfig := tempFile(b, fmt.Sprintf(`{"current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL))

	var peak int64
	for b.Loop() {
		cmd := exec.Command("winddown", "controller", "--dry-run", "--listen=127.0.0.1:0", "--kubeconfig="+kubeconfig)
		log, err := cmd.StderrPipe()
		require.NoError(b, err)
		require.NoError(b, cmd.Start())
		for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "StrandedPodReleased"); {
			require.True(b, lines.Scan(), "the controller ended")
		}
		require.NoError(b, cmd.Process.Signal(os.Interrupt))
		_, _ = io.Copy(io.Discard, log)
		require.NoError(b, cmd.Wait())
		peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.ReportMetric(float64(peak>>10), "MiB")
}
