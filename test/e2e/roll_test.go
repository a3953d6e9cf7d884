//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/test/rig"
)

func roll(args ...string) []string {
	return append([]string{"winddown", "roll", "--kubeconfig=/etc/kubernetes/admin.conf"}, args...)
}

// rollStatus is zero while the API server is away.
func (n node) rollStatus() (status resource.RollStatus) {
	if out, _, code := n.Try(kubectl("get", "rolls", "-o", "jsonpath={.items[0]}")...); code == 0 {
		status = decode[resource.Roll](n.t, out).Status
	}
	return status
}

func (n node) awaitRoll(phase resource.RollPhase) (status resource.RollStatus) {
	n.t.Helper()
	n.Until("the roll is "+string(phase), func() bool { status = n.rollStatus(); return status.Phase == phase })
	return status
}

// rollAllNodes goes through a crash of the controller and a restart of the API server. The control
// plane has the only API server, and the clients, so it is passed over.
func (c cluster) rollAllNodes(bootTime time.Duration) {
	for _, worker := range c.workers {
		c.awaitStage(worker, api.StageIdle)
	}
	out, _, _ := c.Try(roll("--all-nodes", "--dry-run", "-o", "json")...)
	plan := decode[api.RollPlan](c.t, out)
	require.Len(c.t, plan.Rounds, len(c.workers), out)
	assert.Empty(c.t, plan.Guesses, "both have been rebooted before")

	c.Run(append([]string{"systemd-run", "--unit=roll", "--remain-after-exit"}, roll("--all-nodes", "--max-unavailable=2")...)...)
	for i, round := range plan.Rounds {
		worker := c.workers[slices.IndexFunc(c.workers, func(n node) bool { return n.Name == round[0] })]
		worker.WaitOff()
		worker.logStepsOnFailure()
		if i == 0 {
			assert.Contains(c.t, c.Run(kubectl("describe", "node", plan.Rounds[1][0])...), api.RollTaint+":PreferNoSchedule")
			assert.Regexp(c.t, `Running +0/3 .*Node `+worker.Name+` is under way`, c.Run(kubectl("get", "rolls")...))
			c.Run("systemctl", "kill", "--signal=KILL", "winddown-controller")
		} else {
			c.Run("systemctl", "kill", "--signal=KILL", "kube-apiserver")
			c.Run("systemctl", "restart", "kube-apiserver")
		}
		time.Sleep(bootTime)
		worker.Boot()
	}
	c.Until("the command exits 1", func() bool {
		return c.Run("systemctl", "show", "--value", "--property=ExecMainStatus", "roll") == "1\n"
	})
	summary := c.Run("journalctl", "--unit=roll", "--output=cat")
	c.t.Log(summary)
	assert.Regexp(c.t, c.Name+` +PassedOver(?s:.*)only API server(?s:.*)is Complete. 2 of 3 nodes rebooted, 1 passed over`, strings.Join(strings.Fields(summary), " "))
	for _, worker := range c.workers {
		assert.Regexp(c.t, worker.Name+` +Done +\w+ +none`, summary)
		assert.Empty(c.t, worker.Object().Spec.Taints)
	}
}

func TestSlowRollHaltsAtTheFirstNodeThatDoesNotComeBack(t *testing.T) {
	c := startCluster(t, 2, rig.Options{})
	first, second := c.workers[0], c.workers[1]
	logs := c.Deploy("DaemonSet", simplePod("logs"))
	c.awaitReplicas(logs, 3)
	for _, worker := range c.workers {
		worker.Run("touch", "/var/run/reboot-required")
		c.Until(worker.Name+" asks for a reboot", func() bool {
			return strings.Contains(worker.Object().Annotations[api.AgentAnnotation], "rebootRequired")
		})
	}
	untouched, bootID := second.Object(), second.BootID()

	_, stderr, code := c.applyRoll(`{allNodes: true, ifRequired: true, maxUnavailable: 100%, bootTimeout: 40s}`)
	require.Zero(t, code, stderr)
	first.WaitOff()
	assert.Contains(t, c.awaitRoll(resource.RollHalted).Message, "Node "+first.Name+" has failed, and stays cordoned. It has not come back within 40s.")
	c.Until("the other node is as it was", func() bool { return assert.ObjectsAreEqual(untouched.Spec, second.Object().Spec) })
	assert.Equal(t, untouched.Labels, second.Object().Labels)
	_, metrics := c.get(controllerMetrics)
	assert.Contains(t, metrics, `winddown_roll_info{phase="Halted",roll="kernel"} 1`)
	c.refuses("one roll runs at a time", roll("--all-nodes")...)

	first.Boot()
	c.awaitStage(first, api.StageIdle)
	assert.True(t, first.Object().Spec.Unschedulable, "it stays cordoned although it is back")
	assert.Equal(t, bootID, second.BootID())

	c.Run(roll("resume")...)
	first.awaitUncordoned()
	second.WaitOff()
	const network = "/etc/cni/net.d/10-rig.conflist"
	second.Write(network, strings.Replace(second.Read(network), `"host-local"`, `"missing"`, 1))
	second.Boot()
	c.awaitStage(second, api.StageRecovering)
	assert.Contains(t, fmt.Sprint(second.Object().Spec.Taints), api.TurnKey, "it takes no new pod until it has recovered")
	assert.Regexp(t, "Node "+second.Name+" has failed.* Pod default/logs-.* is not ready again", c.awaitRoll(resource.RollHalted).Message)

	c.Run(roll("cancel")...)
	assert.Equal(t, "1 of 2 nodes rebooted, 1 failed.", c.awaitRoll(resource.RollCancelled).Message)
	assert.True(t, second.Object().Spec.Unschedulable)
	assert.Empty(t, first.Object().Spec.Taints)
}

func (n node) applyRoll(spec string) (stdout, stderr string, exitCode int) {
	n.Write("/tmp/roll.yaml", "apiVersion: winddown.dev/v1\nkind: Roll\nmetadata: {name: kernel}\nspec: "+spec)
	return n.Try(kubectl("apply", "--validate=false", "-f", "/tmp/roll.yaml")...)
}

// The controller and the API server go down with the node.
func TestARollOutlivesARebootOfTheOnlyAPIServer(t *testing.T) {
	n := start(t, rig.Options{})
	n.runController()
	n.awaitMetric("inhibitor_held 1")
	n.Until("the agent has reported", func() bool { return n.Object().Annotations[api.AgentAnnotation] != "" })
	n.Try(roll("--all-nodes", "--accept=service-outage", "--detach")...) // the node may be off before it has answered
	n.WaitOff()
	n.Boot()
	assert.Equal(t, "1 of 1 nodes rebooted.", n.awaitRoll(resource.RollComplete).Message)
	assert.Regexp(t, `Done +\w+ +none`, n.Run(roll("status")...))
	assert.Equal(t, resource.RollComplete, decode[resource.Roll](t, n.Run(roll("status", "-o", "json")...)).Status.Phase)
	assert.False(t, n.Object().Spec.Unschedulable)
}
