//go:build e2e

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/test/rig"
)

var evacuees = flag.Int("evacuees", 110, "the pods on the worker in BenchmarkEvacuation")

// contender is one way to deal with a node's pods when it goes down.
type contender struct {
	name    string
	options rig.Options
	how     procedure
	// controller is whether winddown's controller runs.
	controller bool
}

var (
	theKubelet        = contender{name: "kubelet", options: underTheKubelet}
	aDrain            = contender{name: "drain", options: rig.Options{Config: "mode: observe"}, how: drainFirst}
	theAgent          = contender{name: "agent-alone"}
	withTheController = contender{name: "winddown", controller: true}
)

func (with contender) start(b *testing.B, workers int) cluster {
	c := startWithoutController(b, workers, with.options)
	if with.controller {
		c.runController()
	}
	return c
}

// powerOff takes the first worker down under traffic, and returns when it began and
// how long the worker took to be off.
func (with contender) powerOff(c cluster, traffic clients, apps []app) (t0 time.Time, off time.Duration) {
	traffic.awaitSteady()
	t0 = time.Now()
	require.NoError(c.t, c.takeDown(c.workers[0], with.how))
	c.workers[0].WaitOff()
	off = time.Since(t0)
	traffic.stop(c, apps...)
	return t0, off
}

// BenchmarkOutage counts the requests that fail, of 20 a second, as a worker powers
// off, and the members of three that stay up as two workers reboot at once.
func BenchmarkOutage(b *testing.B) {
	for _, with := range []contender{theKubelet, aDrain, theAgent, withTheController} {
		medians(b, with.name+"/requests", with.measureOutage)
		medians(b, with.name+"/quorum", with.measureQuorum)
	}
}

func (with contender) measureOutage(b *testing.B) map[string]float64 {
	c := with.start(b, 1)
	defer c.cutPower()
	worker := c.workers[0]
	apps := []app{newApp("solo", worker), newApp("both", worker, worker), newApp("spread", worker, c.node)}
	c.deploy(apps...)
	traffic := clients{
		"failed-one-replica": c.ThroughKubeProxy("solo"),
		"failed-both-here":   c.ThroughKubeProxy("both"),
		"failed-spread":      c.ThroughKubeProxy("spread"),
		"failed-ingress":     c.ThroughIngress("solo"),
	}
	t0, off := with.powerOff(c, traffic, apps)
	figures := map[string]float64{"s-to-off": off.Seconds()}
	for unit, client := range traffic {
		figures[unit] = float64(len(client.FailedSince(t0)))
	}
	return figures
}

func (with contender) measureQuorum(b *testing.B) map[string]float64 {
	c := with.start(b, 2)
	defer c.cutPower()
	db := c.deployQuorum()
	rollCall, t0 := c.StartRollCall(db), time.Now()
	c.rebootWorkers(cmp.Or(with.how, plainReboot), func(node) {})
	c.awaitQuorum(db)
	took := time.Since(t0)
	return map[string]float64{"members-up": float64(rollCall.Stop()), "s-to-all-back": took.Seconds()}
}

// BenchmarkBlackout powers off all nodes at once, so that no turn and no replacement can
// come. An agent alone under replace: after waits for neither.
func BenchmarkBlackout(b *testing.B) {
	for workers := range 3 {
		for _, with := range []contender{{name: "replace-after", options: rig.Options{Config: "replace: after"}}, withTheController} {
			medians(b, fmt.Sprintf("nodes=%d/%s", 1+workers, with.name), func(b *testing.B) map[string]float64 { return with.measureBlackout(b, workers) })
		}
	}
}

func (with contender) measureBlackout(b *testing.B, workers int) map[string]float64 {
	c := with.start(b, workers)
	var apps []app
	for _, n := range c.nodes() {
		apps = append(apps, newApp("on"+n.Name, n))
	}
	if c.deploy(apps...); workers == 2 {
		c.deployQuorum()
	}
	t0 := c.powerOffAll()
	for _, n := range c.nodes() {
		n.WaitOff()
	}
	return map[string]float64{"s-to-off": time.Since(t0).Seconds()}
}

// BenchmarkEvacuation powers off a full worker. Each Deployment has up to ten replicas
// there and one on the other node, so no pod is the last of its Service.
func BenchmarkEvacuation(b *testing.B) {
	for _, with := range []contender{theKubelet, aDrain, withTheController} {
		with.options.KubeletConfig += fmt.Sprintf("maxPods: %d\n", 2**evacuees)
		with.options.Patience = 10 * time.Minute
		medians(b, fmt.Sprintf("pods=%d/%s", *evacuees, with.name), with.measureEvacuation)
	}
}

func (with contender) measureEvacuation(b *testing.B) map[string]float64 {
	c := with.start(b, 1)
	defer c.cutPower()
	var apps []app
	for here := range slices.Chunk(slices.Repeat(c.workers, *evacuees), 10) {
		apps = append(apps, newApp(fmt.Sprint("app", len(apps)), append(here, c.node)...))
	}
	c.deploy(apps...)
	time.Sleep(quietTime)
	traffic := clients{}
	for _, a := range apps {
		traffic[a.pod.Name] = c.ThroughKubeProxy(a.pod.Name)
	}
	t0, off := with.powerOff(c, traffic, apps)

	var failed int
	var ready []float64
	for _, a := range apps {
		failed += len(traffic[a.pod.Name].FailedSince(t0))
		for _, pod := range c.readyReplicas(a.pod) {
			ready = append(ready, readySince(pod).Sub(t0).Seconds())
		}
	}
	return map[string]float64{"s-to-off": off.Seconds(), "s-to-all-ready": slices.Max(ready), "failed-requests": float64(failed)}
}

// readySince is rounded down to the second. Polling for a finer time would load the
// API server while it is being measured.
func readySince(pod corev1.Pod) time.Time {
	conditions := pod.Status.Conditions
	return conditions[slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })].LastTransitionTime.Time
}

// cutPower frees the machine for the next run, as cleanups come only after the last.
func (c cluster) cutPower() {
	for _, n := range c.nodes() {
		n.CutPower()
	}
}
