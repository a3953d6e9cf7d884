//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

var underTheKubelet = rig.Options{Config: "mode: observe", KubeletConfig: "shutdownGracePeriod: 120s\nshutdownGracePeriodCriticalPods: 10s\n"}

// medians reports the median of each figure that measure returns, by unit.
func medians(b *testing.B, name string, measure func(*testing.B) map[string]float64) {
	b.Run(name, func(b *testing.B) {
		samples := map[string][]float64{}
		for b.Loop() {
			for unit, value := range measure(b) {
				samples[unit] = append(samples[unit], value)
			}
		}
		b.ReportMetric(0, "ns/op") // mostly the boot
		for unit, values := range samples {
			b.ReportMetric(median(values), unit)
			b.Logf("%s in each run: %.3g", unit, values)
		}
	})
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkPoweroff powers a fresh node off under load. Its two Services are alike,
// but for the preStop sleep that is the usual advice against dropped requests.
func BenchmarkPoweroff(b *testing.B) {
	medians(b, "kubelet", func(b *testing.B) map[string]float64 { return measurePoweroff(b, underTheKubelet) })
	medians(b, "winddown", func(b *testing.B) map[string]float64 { return measurePoweroff(b, rig.Options{}) })
	medians(b, "winddown-no-settle", func(b *testing.B) map[string]float64 { return measurePoweroff(b, rig.Options{Config: "settle: 0s"}) })
}

func measurePoweroff(b *testing.B, options rig.Options) map[string]float64 {
	n := start(b, options)
	n.runController()
	sidecars := []actors.Actor{actors.Sidecar("logs", "200ms"), actors.Sidecar("proxy", "200ms")}
	app := actors.Main("app", "0s").Serving("tcp")
	pods := []*corev1.Pod{
		n.Deploy("Deployment", actors.Pod("web", 30, append(sidecars, app)...)),
		n.Deploy("Deployment", actors.Pod("sleeper", 30, append(sidecars, app.SleepHook(5))...)),
	}
	n.awaitKnown(pods...)
	load := n.StartLoad(len(pods))

	t0 := n.begin("systemctl", "poweroff")
	for _, pod := range pods {
		n.awaitLog(pod, "logs", actors.Exit)
	}
	failed := load.Stop() // what fails from here on has to do with the API server going down
	n.WaitOff()
	off := time.Since(t0)

	lastExit := n.Log("sleeper").At(b, "logs", actors.Exit)
	require.True(b, lastExit.After(n.Log("web").At(b, "logs", actors.Exit)))
	return map[string]float64{"failed-requests": float64(len(failed)), "s-to-last-exit": lastExit.Sub(t0).Seconds(), "s-to-off": off.Seconds()}
}
