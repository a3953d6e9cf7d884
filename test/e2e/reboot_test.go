//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// The control plane takes no workloads here, so each worker's pods can go only to the other.
func TestSlowRollingRebootOfAllWorkersAtOnce(t *testing.T) {
	c := startCluster(t, 2, rig.Options{})
	db := c.deployQuorum()
	apps := []app{newApp("first", c.workers[0]), newApp("second", c.workers[1]), newApp("spread", c.workers...)}
	c.deploy(apps...)
	c.Run(kubectl("taint", "node", c.Name, "node-role.kubernetes.io/control-plane:NoSchedule")...)
	traffic, members := clients{}, map[string]*corev1.Pod{}
	for _, a := range apps {
		traffic[a.pod.Name] = c.ThroughKubeProxy(a.pod.Name)
	}
	for _, member := range c.Pods(db) {
		members[member.Spec.NodeName] = &member
	}
	for _, worker := range c.workers {
		worker.awaitMetric("inhibitor_held 1")
	}
	traffic.awaitSteady()

	rollCall, t0 := c.StartRollCall(db), time.Now()
	killed := false
	c.rebootWorkers(inTurn, func(worker node) {
		if !killed { // its successor has to know that this node still has its turn
			c.awaitStage(worker, api.StageBooting)
			c.Run("systemctl", "kill", "--signal=KILL", "winddown-controller")
			killed = true
		}
		worker.verify(t, t0, members[worker.Name])
		shutdown := worker.lastReport().Shutdown
		assert.Equal(t, api.Reboot, shutdown.Cause)
		assert.Equal(t, api.Complete, shutdown.Outcome)
		worker.logStepsOnFailure()
	})
	c.awaitQuorum(db)
	traffic.stop(c, apps...)
	traffic.verifyNoneFailed(t, t0)
	assert.Equal(t, 2, rollCall.Stop(), "two of three members always answer")
	for _, worker := range c.workers {
		c.awaitStage(worker, api.StageIdle)
		assert.NotContains(t, worker.Object().Labels, api.TurnKey)
		assert.Empty(t, worker.Object().Spec.Taints)
	}
}

func TestAPoweroffOutlivesItsCommandAndTheAgent(t *testing.T) {
	n := start(t, rig.Options{})
	pod := n.Deploy("Pod", actors.Pod("slow", 30, actors.Sidecar("proxy", "200ms"), actors.Main("app", "4s").ExecHook("0s")))
	n.awaitKnown(pod)
	n.awaitMetric("inhibitor_held 1")
	n.refuses("controller is not installed", "winddown", "poweroff")

	t0 := time.Now()
	n.Run("systemd-run", "--unit=asker", "winddown", "poweroff", "--force")
	n.awaitLog(pod, "app", actors.Term)
	n.Run("systemctl", "stop", "asker")
	n.Run("systemctl", "kill", "--signal=SIGKILL", "winddown")
	n.WaitOff()
	n.verify(t, t0, pod)
	assert.Equal(t, api.Poweroff, n.lastReport().Shutdown.Cause)
}

// The metadata service is the test's own, on the node's loopback.
func TestANoticeOf30SecondsStopsEveryContainerInOrderWithinIt(t *testing.T) {
	const address = "127.0.0.1:1338"
	n := start(t, rig.Options{Config: "notice: aws\nnotice-url: http://" + address + "\n"})
	var deadline atomic.Pointer[time.Time]
	metadata := http.NewServeMux()
	metadata.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "token") })
	metadata.HandleFunc("GET /latest/meta-data/spot/instance-action", func(w http.ResponseWriter, r *http.Request) {
		if at := deadline.Load(); at != nil {
			fmt.Fprintf(w, `{"action": "terminate", "time": %q}`, at.UTC().Format(time.RFC3339))
		} else {
			http.NotFound(w, r)
		}
	})
	n.Serve(address, metadata)
	web := n.Deploy("Deployment", webPod("web"))
	stubborn := n.Deploy("Pod", actors.Pod("stubborn", 600, actors.Sidecar("proxy", "200ms"), actors.Main("app", "never")))
	logs := n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(web, stubborn, logs)

	t0 := time.Now()
	deadline.Store(new(t0.Add(30 * time.Second).Truncate(time.Second)))
	n.awaitLog(logs, "app", actors.Exit)
	time.Sleep(time.Until(*deadline.Load()))
	n.CutPower()
	n.WaitOff()

	n.Log(web.Name).Verify(t, web, t0)
	n.Log(logs.Name).Verify(t, logs, t0)
	n.inOrder(t, t0, web, logs)
	log := n.Log(stubborn.Name)
	require.Equal(t, []string{"app " + actors.Term, "proxy " + actors.Term, "proxy " + actors.Exit}, log.Only(actors.Term, actors.Exit))
	assert.True(t, log.At(t, "app", actors.Last).Before(log.At(t, "proxy", actors.Term)), "the sidecar outlives the container that is killed")
	assert.True(t, log.At(t, "proxy", actors.Exit).Before(n.Log(logs.Name).At(t, "app", actors.Term)), "the DaemonSet outlives it")
	shutdown := n.lastReport().Shutdown
	assert.Equal(t, api.Notice, shutdown.Cause)
	assert.Equal(t, api.Complete, shutdown.Outcome, "the report was written before the power went")
}
