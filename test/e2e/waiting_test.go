//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestSlowBootsOf150SecondsCostRealSoftwareNothing(t *testing.T) {
	testRealSoftware(t, 150*time.Second)
}

// One worker stays off, so the other's turn does not come.
func TestSlowRebootWaitsForItsTurn(t *testing.T) {
	c := startCluster(t, 2, rig.Options{Patience: 3 * time.Minute})
	db := c.deployQuorum()
	first, second := c.workers[0], c.workers[1]
	first.reboot()
	wait := func() time.Time {
		second.awaitMetric("inhibitor_held 1")
		t0 := second.begin("systemctl", "reboot")
		c.awaitStage(second, api.StageWaiting)
		return t0
	}

	wait()
	t.Run("it outlasts a reboot of the only API server, and a crash of the agent", func(t *testing.T) {
		c.Run("systemctl", "stop", "winddown-controller", "kube-apiserver")
		time.Sleep(50 * time.Second) // longer than any patience with a silent controller, or a dead agent
		c.Run("systemctl", "start", "kube-apiserver", "winddown-controller")
		c.awaitControllerMetric(`nodes{stage="Waiting"} 1`)
		second.Run("systemctl", "kill", "--signal=KILL", "winddown")
		time.Sleep(50 * time.Second)
		assert.Contains(t, second.Run("winddown", "status"), "Waiting. ")
		assert.False(t, second.Object().Spec.Unschedulable)
		assert.Contains(t, second.Journal(), "winddown-wall")
	})
	t.Run("--force ends the wait", func(t *testing.T) {
		c.awaitReplicas(db, 2) // the outage has left them marked as not ready
		second.Try("winddown", "reboot", "--force")
		second.WaitOff()
		assert.Equal(t, []string{"disruption-budget-broken"}, second.harm())
	})

	second.bootAgain()
	c.awaitStage(second, api.StageIdle)
	t0 := wait()
	t.Run("an agent that cannot start again holds nothing up", func(t *testing.T) {
		second.Write("/etc/systemd/system/winddown.service.d/broken.conf", "[Service]\nExecStart=\nExecStart=false\n")
		second.Run("systemctl", "daemon-reload")
		second.Run("systemctl", "kill", "--signal=KILL", "winddown")
		second.WaitOff()
		assert.Less(t, time.Since(t0), 4*time.Minute, "logind would have waited for 430 s")
	})
}
