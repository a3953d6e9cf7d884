//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// quietTime lets the kubelet and the control plane finish with new pods.
const quietTime = 5 * time.Second

// crowd runs pods of app and two sidecars that exit at once, so that all the time
// a stop takes is overhead.
func (n node) crowd(count int, app actors.Actor) (pods []*corev1.Pod) {
	for i := range count {
		pod := actors.Pod(fmt.Sprint("p", i), 60, actors.Sidecar("logs", "0s"), actors.Sidecar("proxy", "0s"), app)
		pod.Spec.NodeName = n.Name
		pods = append(pods, n.Deploy("Pod", pod))
	}
	for _, pod := range pods {
		n.awaitLog(pod, "app", actors.Start)
	}
	n.awaitKnown(pods...)
	time.Sleep(quietTime)
	return pods
}

// BenchmarkDense powers off a node whose pods take no traffic.
func BenchmarkDense(b *testing.B) {
	for _, count := range []int{1, 30, 110} {
		medians(b, fmt.Sprintf("pods=%d/kubelet", count), func(b *testing.B) map[string]float64 { return measureDense(b, count, underTheKubelet) })
		medians(b, fmt.Sprintf("pods=%d/winddown", count), func(b *testing.B) map[string]float64 {
			return measureDense(b, count, rig.Options{Config: "settle: 0s"})
		})
	}
}

func measureDense(b *testing.B, count int, options rig.Options) map[string]float64 {
	n := start(b, options)
	n.runController()
	pods := n.crowd(count, actors.Main("app", "0s"))
	t0 := n.powerOff()
	off := time.Since(t0)

	n.verify(b, t0, pods...)
	var gaps, exits []float64
	for _, pod := range pods {
		log := n.Log(pod.Name)
		for before, after := range map[string]string{"app": "proxy", "proxy": "logs"} {
			gaps = append(gaps, log.At(b, after, actors.Term).Sub(log.At(b, before, actors.Exit)).Seconds()*1000)
		}
		exits = append(exits, log.At(b, "logs", actors.Exit).Sub(t0).Seconds())
	}
	var receipt nodespec.Receipt
	if text := n.Read("/var/lib/winddown/receipt.json"); text != "" {
		receipt = decode[struct{ Data nodespec.Receipt }](b, text).Data
	}
	return map[string]float64{"ms-gap": median(gaps), "s-to-last-exit": slices.Max(exits), "s-to-off": off.Seconds(), "pods-in-receipt": float64(len(receipt.Pods))}
}

// BenchmarkWithdrawal times a power-off until a client sees the one pod's address go.
func BenchmarkWithdrawal(b *testing.B) {
	for name, options := range map[string]rig.Options{"kubelet": underTheKubelet, "winddown": {}} {
		medians(b, name, func(b *testing.B) map[string]float64 {
			n := start(b, options)
			n.runController()
			n.crowd(1, actors.Main("app", "0s").Serving("tcp").SleepHook(2))
			load := n.StartLoad(1)
			t0 := n.powerOff()
			withdrawn := load.Emptied()
			require.True(b, withdrawn.After(t0), "the address was never withdrawn")
			return map[string]float64{"ms-to-withdrawn": withdrawn.Sub(t0).Seconds() * 1000}
		})
	}
}

// BenchmarkIdle watches the agent and the kubelet for a minute, while both probe 110
// pods at Kubernetes' default period. Memory is the highest of a reading each second.
func BenchmarkIdle(b *testing.B) {
	medians(b, "pods=110", func(b *testing.B) map[string]float64 {
		n := start(b, rig.Options{})
		app := actors.Main("app", "0s").Serving("tcp")
		app.ReadinessProbe.PeriodSeconds = 10
		n.crowd(110, app)
		n.awaitMetric(`addresses{state="ready"} 110`)
		proc, err := procfs.NewFS(n.Path("/proc"))
		require.NoError(b, err)
		stat := func(unit string) procfs.ProcStat {
			pid, err := strconv.Atoi(strings.TrimSpace(n.mainPID(unit)))
			require.NoError(b, err)
			p, err := proc.Proc(pid)
			require.NoError(b, err)
			s, err := p.Stat()
			require.NoError(b, err)
			return s
		}
		before := map[string]procfs.ProcStat{"winddown": stat("winddown"), "kubelet": stat("kubelet")}
		figures := map[string]float64{}
		for range 60 {
			time.Sleep(time.Second)
			for unit, earlier := range before {
				p, err := proc.Proc(earlier.PID)
				require.NoError(b, err)
				now, err := p.Stat()
				require.NoError(b, err)
				status, err := p.NewStatus()
				require.NoError(b, err)
				figures[unit+"-%core"] = (now.CPUTime() - earlier.CPUTime()) / 60 * 100
				for name, bytes := range map[string]uint64{unit + "-MiB": status.VmRSS, unit + "-anon-MiB": status.RssAnon} {
					figures[name] = max(figures[name], float64(bytes)/(1<<20))
				}
			}
		}
		return figures
	})
}
