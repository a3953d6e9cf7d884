//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// A drain moves everything from the first worker to the second, and "winddown reboot" moves it back.
func TestSlowRebootPassesOperatorsAsADrainDoes(t *testing.T) {
	c := startCluster(t, 2, rig.Options{Patience: 2 * time.Minute})
	first, second := c.workers[0], c.workers[1]
	c.Run(kubectl("taint", "node", c.Name, "node-role.kubernetes.io/control-plane:NoSchedule")...)
	second.setUnschedulable(true)
	client := c.Deploy("StatefulSet", c.withSharedClaim(actors.Pod("client", 30, actors.Main("app", "1s"))))
	c.awaitReplicas(client, 1)
	second.setUnschedulable(false)
	db, vm, store := c.runDatabase(), c.runMachine(), c.runStorage(client)
	awaitWhole := func() {
		for pod, count := range map[*corev1.Pod]int{db: 2, vm: 1, store: 2, client: 1} {
			c.awaitReplicas(pod, count)
		}
	}
	failuresWhile := func(act func()) (ofDatabase, ofMachine int) {
		awaitWhole()
		traffic := clients{"db": c.ThroughKubeProxy("db"), "vm": c.ThroughKubeProxy("vm")}
		traffic.awaitSteady()
		t0 := time.Now()
		act()
		traffic.stop(c)
		return len(traffic["db"].FailedSince(t0)), len(traffic["vm"].FailedSince(t0))
	}
	drainDB, drainVM := failuresWhile(func() { c.Run(kubectl("drain", first.Name)...) })
	first.setUnschedulable(false)

	job := actors.Pod("batch", 30, actors.Main("app", "0s").With("-until="+actors.LogDir+"/batch.done"))
	job.Spec.RestartPolicy, job.Spec.NodeSelector = corev1.RestartPolicyNever, map[string]string{corev1.LabelHostname: second.Name}
	c.awaitReplicas(c.Deploy("Job", job), 1)
	awaitWhole()
	assert.Equal(t, map[string]string{
		"db": "stays waits-for-operator", "vm": "moves waits-for-operator", "store": "stays waits-for-operator", "client": "moves", "batch": "stays",
	}, outcomes(c.check(second)))

	t0 := time.Now()
	ownDB, ownVM := failuresWhile(func() {
		second.Run("systemd-run", "winddown", "reboot")
		c.Until("it waits for the Job", func() bool { return strings.Contains(c.stageOf(second), "is left to finish") })
		assert.False(t, second.Object().Spec.Unschedulable)
		second.Write(actors.LogDir+"/batch.done", "")
		c.Until("it names an operator", func() bool {
			return strings.Contains(c.stageOf(second), "VirtualMachineInstance default/vm has not let")
		})
		second.WaitOff()
	})
	t.Logf("failed requests to the database and the machine: %d and %d in a drain, %d and %d in a reboot", drainDB, drainVM, ownDB, ownVM)
	assert.LessOrEqual(t, ownDB, drainDB+25, "kube-proxy may put a change off by a second, which is 20 requests")
	assert.Zero(t, ownVM)
	assert.Empty(t, second.harm())

	t.Run("the Job finishes, once", func(t *testing.T) {
		got, err := c.API.BatchV1().Jobs("default").Get(t.Context(), job.Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, []int32{1, 0}, []int32{got.Status.Succeeded, got.Status.Failed})
		assert.Equal(t, []string{"app start", "app exit"}, second.Log(job.Name).Only(actors.Start, actors.Term, actors.Exit))
	})
	t.Run("the storage server outlives its client", func(t *testing.T) {
		assert.Less(t, second.Log("client").Since(t0).At(t, "app", actors.Exit), second.Log("store-"+second.Name).Since(t0).At(t, "app", actors.Term))
	})
	t.Run("check knows that an agent was stopped", func(t *testing.T) {
		first.Run("systemctl", "stop", "winddown")
		stdout, _, code := c.Try("winddown", "check", "--node", first.Name, "--kubeconfig", "/etc/kubernetes/admin.conf")
		assert.Equal(t, 1, code)
		assert.Contains(t, stdout, "not-enforcing")
	})
	second.Boot()
	c.awaitStage(second, api.StageIdle)
	awaitWhole()
	assert.NotContains(t, second.Object().Annotations, api.ShieldAnnotation)
}
