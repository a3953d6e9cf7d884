//go:build linux

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const benchWorkload = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
  namespace: shop
  labels:
    app: NAME
spec:
  replicas: 2
  selector:
    matchLabels:
      app: NAME
  template:
    metadata:
      labels:
        app: NAME
        team: shop
    spec:
      initContainers:
        - name: proxy
          image: envoy:1.36
          restartPolicy: Always
          args: [--config-path, /etc/envoy/envoy.yaml]
      containers:
        - name: app
          image: shop-web:2.1
          env:
            - name: LOG_LEVEL
              value: info
            - name: SERVICE
              value: NAME
          ports:
            - name: http
              containerPort: 8080
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          lifecycle:
            preStop:
              exec:
                command: [sh, -c, sleep 3]
`

const benchService = `apiVersion: v1
kind: Service
metadata:
  name: NAME
  namespace: shop
spec:
  selector:
    app: NAME
    team: shop
  ports:
    - port: 80
      targetPort: http
`

// BenchmarkPlan runs the command on Deployments that each have a Service, and
// reports its peak resident memory.
func BenchmarkPlan(b *testing.B) {
	asJSON := func(text string) string {
		data, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(b, err)
		return string(data)
	}
	asItem := func(text string) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
	}
	for _, form := range []struct{ name, head, each, tail string }{
		{"documents", "", benchWorkload + "---\n" + benchService + "---\n", ""},
		{"list", "items:\n", asItem(benchWorkload) + asItem(benchService), "kind: List\n"},
		{"json", `{"items": [`, asJSON(benchWorkload) + ",\n" + asJSON(benchService) + ",\n", `{"kind": "Namespace"}], "kind": "List"}`},
	} {
		for _, workloads := range []int{1000, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", form.name, workloads), func(b *testing.B) {
				f, err := os.Create(filepath.Join(b.TempDir(), "input"))
				require.NoError(b, err)
				w := bufio.NewWriter(f)
				fmt.Fprint(w, form.head)
				for i := range workloads {
					fmt.Fprint(w, strings.ReplaceAll(form.each, "NAME", fmt.Sprint("web-", i)))
				}
				fmt.Fprint(w, form.tail)
				require.NoError(b, w.Flush())
				require.NoError(b, f.Close())

				var peak int64
				for b.Loop() {
					cmd := exec.Command("winddown", "plan", "-f", f.Name()) // TestMain puts it on PATH
					require.NoError(b, cmd.Run())
					peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
				}
				b.ReportMetric(float64(peak>>10), "MiB")
			})
		}
	}
}
