//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	winddown "github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/standin"
)

// BenchmarkCheck runs the binary against a stand-in API server, with 30 pods for each node.
// The server has its answers ready, from a first run that does not count.
func BenchmarkCheck(b *testing.B) {
	for _, nodes := range []int{500, 2500, 5000} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			server := largeCluster(nodes).Serve(b)
			check := func() (out []byte, mib float64) {
				cmd := exec.Command("winddown", "check", "--all-nodes", "-o", "json", "--config", tempFile(b, "{}"), "--kubeconfig", server.Kubeconfig)
				out, mib = outputAndPeak(b, cmd)
				require.Equal(b, 1, cmd.ProcessState.ExitCode())
				return out, mib
			}
			var doc api.RebootCheck
			out, _ := check()
			require.NoError(b, json.Unmarshal(out, &doc))
			require.Len(b, doc.Nodes, nodes)
			require.Len(b, doc.Nodes[0].Pods, 30)
			debug.FreeOSMemory()

			var peak float64
			for b.Loop() {
				_, mib := check()
				peak = max(peak, mib)
			}
			b.ReportMetric(peak, "MiB")
		})
	}
}

// outputAndPeak reads the peak from /proc while cmd writes its output. The figure that wait
// reports would be this process's own, which a child starts out with.
func outputAndPeak(b *testing.B, cmd *exec.Cmd) (out []byte, mib float64) {
	stdout, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	reader := bufio.NewReader(stdout)
	_, err = reader.Peek(1)
	require.NoError(b, err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	require.NoError(b, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &mib)
	require.NoError(b, err)
	out, err = io.ReadAll(reader)
	require.NoError(b, err)
	_ = cmd.Wait() // the caller reads its code
	return out, mib / 1024
}

// largeCluster has three DaemonSets, and workloads of 1 to 8 replicas with a Service each. A
// third of them have a disruption budget, a third anti-affinity, and a tenth are StatefulSets.
// The pods ask for 94% of each node's CPU.
func largeCluster(nodes int) *standin.Cluster {
	var c standin.Cluster
	c.Controller()
	names := make([]string, nodes)
	for i := range names {
		names[i] = fmt.Sprint("node-", i)
		node := c.Node(names[i], fmt.Sprint("zone-", i%3))
		node.Status.Images = slices.Repeat([]corev1.ContainerImage{{Names: []string{strings.Repeat("i", 150)}}}, 40)
	}
	for i := range 3 {
		c.Workload("DaemonSet", bulkyPod("kube-system", fmt.Sprint("daemon-", i)), names...)
	}
	for i, placed := 0, 0; placed < 27*nodes; i++ {
		var on []string
		for ; len(on) <= i%8 && placed < 27*nodes; placed++ {
			on = append(on, names[placed%nodes])
		}
		pod, kind := bulkyPod(fmt.Sprint("team-", i/100), fmt.Sprint("app-", i)), "Deployment"
		if i%10 == 0 {
			kind = "StatefulSet"
		}
		if i%3 == 1 {
			terms := []corev1.PodAffinityTerm{{LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}, TopologyKey: corev1.LabelHostname}}
			pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
		}
		if w := c.Workload(kind, pod, on...).Served(); i%3 == 0 {
			w.Budgeted(1, 0)
		}
	}
	return &c
}

// bulkyPod has a sidecar, probes, 20 variables and 3 KB of managed fields.
func bulkyPod(namespace, name string) *corev1.Pod {
	pod := actors.Pod(name, 30, actors.Sidecar("proxy", "1s"), actors.Main("app", "2s").Serving("tcp").SleepHook(5))
	pod.Namespace, pod.Labels["team"], pod.Labels["pod-template-hash"] = namespace, namespace, "5d4f8c7b9"
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: strings.Repeat("m", 3000)}}
	app := &pod.Spec.Containers[0]
	app.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("250m"), "memory": resource.MustParse("512Mi")}
	app.Env = slices.Repeat([]corev1.EnvVar{{Name: "A_VARIABLE", Value: "with a value of some length"}}, 20)
	running := func(name string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: name, Ready: true, ImageID: strings.Repeat("i", 120), ContainerID: strings.Repeat("c", 77), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	}
	pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = running("proxy"), running("app")
	return pod
}

// BenchmarkForecast is "roll --dry-run" for the clusters of BenchmarkCheck, whose nodes have booted in 4 to 6 minutes.
func BenchmarkForecast(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			c := largeCluster(nodes)
			for i, node := range c.Nodes() {
				c.Add(&winddown.NodeShutdown{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Status: winddown.Status{BootSeconds: int64(240 + i*37%120)}})
			}
			server := c.Serve(b)
			forecast := func() (plan api.RollPlan, mib float64) {
				out, mib := outputAndPeak(b, exec.Command("winddown", "roll", "--all-nodes", "--dry-run", "-o", "json", "--kubeconfig", server.Kubeconfig))
				require.NoError(b, json.Unmarshal(out, &plan))
				require.Equal(b, nodes, len(plan.Nodes)+len(plan.Skipped))
				return plan, mib
			}
			plan, peak := forecast()
			debug.FreeOSMemory()
			for b.Loop() {
				_, peak = forecast()
			}
			b.ReportMetric(peak, "MiB")
			b.ReportMetric(float64(len(plan.Rounds)), "rounds")
			b.ReportMetric(float64(len(plan.Skipped)), "skipped")
			b.ReportMetric(plan.Seconds.Duration().Minutes(), "forecast-min")
		})
	}
}
