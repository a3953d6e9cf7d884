//go:build e2e

package e2e

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// clients are named for what they show.
type clients map[string]*rig.Traffic

func (cs clients) awaitSteady() { rig.AwaitSteady(slices.Collect(maps.Values(cs))...) }

// stop ends the traffic once the apps have recovered, so that all of an outage counts.
func (cs clients) stop(c cluster, apps ...app) {
	c.t.Helper()
	for _, a := range apps {
		c.awaitReplicas(a.pod, len(a.on))
	}
	cs.awaitSteady()
	for _, client := range cs {
		client.Stop()
	}
}

func (cs clients) verifyNoneFailed(t *testing.T, t0 time.Time) {
	for _, name := range slices.Sorted(maps.Keys(cs)) {
		t.Run("no request fails with "+name, func(t *testing.T) {
			failed := cs[name].FailedSince(t0)
			if len(failed) > 0 {
				t.Errorf("%d failed, the first %s, the last %s", len(failed), failed[0], failed[len(failed)-1])
			}
		})
	}
}

// logStepsOnFailure shows what winddown says it did, beside what the test saw.
func (n node) logStepsOnFailure() {
	if n.t.Failed() {
		for _, pod := range n.lastReport().Pods {
			n.t.Logf("%s on %s: stops at %s: %+v", pod.Name, n.Name, pod.StartAt, pod.Steps)
		}
	}
}

// TestOutage takes a worker down three times: by a drain, with nothing but the package,
// and with the README's install.
func TestOutage(t *testing.T) {
	c := startWithoutController(t, 1, rig.Options{})
	worker := c.workers[0]
	drained, alone := c.failuresWhile(t, worker, drainFirst), c.failuresWhile(t, worker, plainly)
	t.Logf("failed requests with a drain: %v; with the package alone: %v", drained, alone)
	t.Run("the package alone fails no more requests than a drain", func(t *testing.T) {
		assert.Zero(t, alone["spread"])
		assert.Equal(t, []string{"service-outage"}, worker.harm())
		for name := range drained {
			assert.LessOrEqual(t, alone[name], drained[name]+readinessJitter, name)
		}
	})
	t.Run("the undo puts the node back into load balancers", func(t *testing.T) {
		assert.NotContains(t, worker.Object().Labels, corev1.LabelNodeExcludeBalancers)
	})
	t.Run("doctor says that no controller answers", func(t *testing.T) {
		stdout, _, _ := worker.Try("winddown", "doctor")
		assert.Contains(t, stdout, "no-controller")
	})
	c.runController()
	testTheWholeInstall(t, c, worker)
}

// readinessJitter is how many requests a client makes in the 2 s between two readiness
// probes, and in the second by which a kubelet may be late to see a container start.
// By so much, two runs of the same procedure differ.
const readinessJitter = 3 * 20

// failuresWhile counts the failed requests of each client as the worker powers off. It boots the worker again.
func (c cluster) failuresWhile(t *testing.T, worker node, how procedure) map[string]int {
	apps := []app{newApp("solo", worker), newApp("both", worker, worker), newApp("spread", worker, c.node)}
	c.deploy(apps...)
	worker.awaitMetric("inhibitor_held 1")
	traffic := clients{"solo": c.ThroughKubeProxy("solo"), "both": c.ThroughKubeProxy("both"), "spread": c.ThroughKubeProxy("spread"), "ingress": c.ThroughIngress("solo")}
	traffic.awaitSteady()
	only, t0 := c.Pods(apps[0].pod)[0], time.Now()
	require.NoError(t, c.takeDown(worker, how))
	worker.WaitOff()
	traffic.stop(c, apps...)

	// This is what a drain does for the last pod, and it leaves no room for jitter.
	signalled := worker.Log(only.Name).At(t, "app", actors.Term)
	assert.Len(t, traffic["solo"].FailedSince(t0), len(traffic["solo"].FailedSince(signalled.Add(-time.Second))), "it serves through its hook")
	assert.False(t, c.readyReplicas(apps[0].pod)[0].CreationTimestamp.After(signalled), "it is replaced meanwhile")
	failed := map[string]int{}
	for name, client := range traffic {
		failed[name] = len(client.FailedSince(t0))
	}
	c.remove(apps...)
	worker.Boot()
	if how == drainFirst {
		worker.setUnschedulable(false)
	}
	worker.awaitUncordoned()
	return failed
}

func testTheWholeInstall(t *testing.T, c cluster, worker node) {
	balanced := newApp("balanced", worker, c.node)
	balanced.service.Annotations = map[string]string{"winddown.dev/traffic-delay": "4s"}
	balanced.service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal}
	// Such a Service lists a new pod as soon as it has an address. Behind a sidecar,
	// that would be before the app listens.
	published := newApp("published", worker)
	published.service.Spec.PublishNotReadyAddresses, published.pod.Spec.InitContainers = true, nil
	recreated := newApp("recreated", worker)
	recreated.strategy = appsv1.RecreateDeploymentStrategyType
	apps := []app{newApp("solo", worker), newApp("both", worker, worker), newApp("spread", worker, c.node), balanced, published, recreated}
	c.deploy(apps...)
	worker.awaitMetric("inhibitor_held 1")
	balancer := c.ThroughLoadBalancer("balanced")
	traffic := clients{
		"one replica":                   c.ThroughKubeProxy("solo"),
		"one replica behind an ingress": c.ThroughIngress("solo"),
		"both replicas on the worker":   c.ThroughKubeProxy("both"),
		"spread replicas":               c.ThroughKubeProxy("spread"),
		"publishNotReadyAddresses":      c.ThroughKubeProxy("published"),
		"externalTrafficPolicy Local":   balancer,
	}
	c.Until("the load balancer uses both nodes", func() bool { return len(balancer.Backends()) == 2 })
	traffic.awaitSteady()
	evicted, original := worker.residents(), c.Pods(recreated.pod)[0]
	require.NotContains(t, worker.Object().Labels, corev1.LabelNodeExcludeBalancers)

	t0 := worker.powerOff()
	defer worker.logStepsOnFailure()
	traffic.stop(c, apps...)

	traffic.verifyNoneFailed(t, t0)
	t.Run("each pod gets its hook once and stops in order", func(t *testing.T) {
		worker.verify(t, t0, evicted...)
	})
	t.Run("the report has the wait and the eviction", func(t *testing.T) {
		doc := worker.lastReport()
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		steps := entryOf(t, doc, apps[0].pod).Steps
		assert.Equal(t, api.Done, stepOf(steps, api.Evict).Result)
		assert.Equal(t, api.Done, stepOf(doc.Shutdown.Steps, api.Prepare).Result)
	})
	t.Run("a workstation reads the report while the node is off", func(t *testing.T) { c.verifyReportsWhileOff(t, worker) })
	t.Run("a Recreate Deployment never runs twice at once", func(t *testing.T) {
		replacement := c.readyReplicas(recreated.pod)[0]
		ended, began := worker.Log(original.Name).At(t, "proxy", actors.Exit), c.Log(replacement.Name).At(t, "proxy", actors.Start)
		assert.True(t, ended.Before(began), "the replacement started %s before the old pod ended", ended.Sub(began))
	})
	t.Run("the node is taken out of load balancers", func(t *testing.T) {
		assert.Equal(t, "true", worker.Object().Labels[corev1.LabelNodeExcludeBalancers])
	})
	t.Run("a power-off ends the turn, and leaves no pod surged", func(t *testing.T) {
		c.awaitStage(worker, api.StageDown)
		for _, pod := range c.Pods(apps[0].pod) {
			assert.False(t, podspec.IsSurged(&pod), pod.Name)
		}
	})
}

// TestNodesThatGoDownTogether reboots both workers, and then powers every node off.
func TestNodesThatGoDownTogether(t *testing.T) {
	c := startCluster(t, 2, rig.Options{})
	db := c.deployQuorum()
	members := map[string][]*corev1.Pod{}
	for _, worker := range c.workers {
		worker.awaitMetric("inhibitor_held 1")
		members[worker.Name] = worker.residents()
	}

	rollCall, t0 := c.StartRollCall(db), time.Now()
	c.rebootWorkers(plainReboot, func(worker node) {
		t.Run("the member on "+worker.Name+" has its budget's consent and stops in order", func(t *testing.T) {
			worker.verify(t, t0, members[worker.Name]...)
			assert.Equal(t, api.Done, stepOf(entryOf(t, worker.lastReport(), db).Steps, api.Evict).Result)
		})
		worker.logStepsOnFailure()
	})
	c.awaitQuorum(db)
	t.Run("two of three members always answer", func(t *testing.T) {
		assert.Equal(t, 2, rollCall.Stop())
	})

	testTheWholeClusterGoesDown(t, c)
}

// powerOffAll tells every node at the same moment, and returns that.
func (c cluster) powerOffAll() time.Time {
	t0 := time.Now()
	var wg sync.WaitGroup
	for _, n := range c.nodes() {
		wg.Go(func() { n.begin("systemctl", "poweroff") })
	}
	wg.Wait()
	return t0
}

// Each node has a member under the budget, and each worker the only pod of a Service.
func testTheWholeClusterGoesDown(t *testing.T, c cluster) {
	c.deploy(newApp("first", c.workers[0]), newApp("second", c.workers[1]))
	residents := map[string][]*corev1.Pod{}
	for _, n := range c.nodes() {
		n.awaitMetric("inhibitor_held 1")
		residents[n.Name] = n.residents()
	}

	t0 := c.powerOffAll()
	for _, n := range c.nodes() {
		n.WaitOff()
		t.Run(n.Name+" waits for nobody when all nodes power off", func(t *testing.T) {
			n.verify(t, t0, residents[n.Name]...)
			doc := n.lastReport()
			assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
			for _, pod := range doc.Pods {
				verifyNoWaitRanItsCourse(t, pod, doc.Shutdown.BudgetSeconds)
			}
		})
		n.logStepsOnFailure()
	}
}

// A wait that nothing cuts short ends only when the budget has no slack left, which
// for these pods is well into its second half.
func verifyNoWaitRanItsCourse(t *testing.T, pod api.Pod, budget api.Seconds) {
	t.Helper()
	assert.NotEqual(t, api.Done, stepOf(pod.Steps, api.Wait).Result, "%s had nowhere to go", pod.Name)
	for _, step := range []api.Step{stepOf(pod.Steps, api.Evict), stepOf(pod.Steps, api.Wait)} {
		assert.NotEqual(t, api.Waiting, step.Result, pod.Name)
		assert.NotRegexp(t, "allows no longer wait|not ready in time", step.Detail, pod.Name)
		assert.Less(t, step.At, budget/2, pod.Name)
	}
}
