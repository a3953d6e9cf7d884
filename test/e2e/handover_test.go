//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

var handoverLog = []string{actors.Begin, actors.HandedOver, actors.Term, actors.Start, actors.Undo}

func (n node) awaitEvent(reason, name string) {
	n.t.Helper()
	n.Until(name+" has the Event "+reason, func() bool {
		events, err := n.API.CoreV1().Events("").List(n.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + name})
		return err == nil && len(events.Items) > 0
	})
}

func TestAPoweroffHandsOverFirst(t *testing.T) {
	n := start(t, rig.Options{})
	n.runController()
	leader := n.Deploy("StatefulSet", actors.HandingOver("4s", 30, actors.Pod("leader", 30, actors.Main("app", "0s").Serving("tcp"))))
	stuck := n.Deploy("StatefulSet", actors.HandingOver("never", 6, actors.Pod("stuck", 30, actors.Main("app", "0s"))))
	malformed := webPod("malformed")
	malformed.Annotations[api.HandoverAnnotation] = "done: {httpGet: {host: elsewhere, port: 80}}"
	n.awaitKnown(leader, stuck, n.Deploy("Pod", malformed)) // ready, so the gates are open
	n.awaitEvent("InvalidHandover", "malformed")
	load := n.StartLoad(2)

	t0 := n.powerOff()
	assert.Empty(t, load.Stop())
	n.verify(t, t0, leader, stuck, malformed)
	assert.True(t, n.Log("malformed").At(t, "app", actors.Term).Before(n.Log("leader").At(t, "app", actors.Term)), "a handover holds up no other pod")
	doc := n.lastReport()
	assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	assert.Equal(t, api.Done, stepOf(entryOf(t, doc, leader).Steps, api.Handover).Result)
	assert.Contains(t, stepOf(entryOf(t, doc, stuck).Steps, api.Handover).Detail, "not done after 6")
	assert.GreaterOrEqual(t, n.Log("stuck").At(t, "app", actors.Term).Sub(t0), 6*time.Second)

	// Undone too early, a leader could move back just before it stops (pingcap/tidb-operator#3722).
	booted := time.Now()
	n.Boot()
	n.AwaitRunning(booted, leader, stuck)
	n.awaitLog(leader, "app", actors.Undo)
	assert.Equal(t, []string{"app begin", "app handed-over", "app signal:15", "app start", "app undo"}, n.Log("leader").Since(t0).Only(handoverLog...))
	n.awaitEvent("HandedOver", "leader-0")
	n.awaitEvent("HandoverTimedOut", "stuck-0")
}

func TestStopBesideALiveKubelet(t *testing.T) {
	n := start(t, rig.Options{Config: "mode: observe"})
	n.runController()
	db := n.Deploy("StatefulSet", actors.HandingOver("1s", 30, actors.Pod("db", 30, actors.Sidecar("proxy", "200ms"), actors.Main("app", "0s").Serving("tcp").ExecHook("0s"))))
	slow := n.Deploy("Pod", actors.HandingOver("never", 2, simplePod("slow")))
	n.awaitKnown(db, slow)
	old := n.Pods(db)[0]
	load := n.StartLoad(1)

	t0 := time.Now()
	doc := decode[api.Document](t, n.Run("winddown", "stop", "default/db-0", "-o", "json"))
	n.awaitLog(db, "app", actors.Undo)
	assert.Empty(t, load.Stop())
	for _, phase := range []api.Phase{api.Handover, api.Withdraw, api.Release} {
		assert.Equal(t, api.Done, stepOf(doc.Pods[0].Steps, phase).Result, phase)
	}
	assert.Equal(t, []string{"app begin", "app handed-over", "app hook", "app signal:15", "proxy signal:15", "proxy start", "app start", "app undo"},
		n.Log("db").Since(t0).Only(append(handoverLog, actors.Hook)...))
	assert.NotEqual(t, old.UID, n.Pods(db)[0].UID)

	// A hang-up calls the stop off, and opens only a gate that the stop has closed.
	gate := func() corev1.PodCondition { return podspec.Condition(&n.Pods(slow)[0], podspec.Serving) }
	hangUp := func(unit string, when func() bool) {
		n.Run("systemd-run", "--unit="+unit, "winddown", "stop", "default/slow", "--settle=1m")
		n.Until("it is time to hang up", when)
		n.Run("systemctl", "kill", "--signal=HUP", unit)
		n.Until("the command has ended", func() bool { return n.mainPID(unit) == "0" })
	}
	hangUp("first", func() bool { return gate().Reason == podspec.Stopping })
	assert.Equal(t, []string{"app begin", "app undo"}, n.Log("slow").Since(t0).Only(handoverLog...))
	assert.Equal(t, corev1.ConditionTrue, gate().Status)

	n.Run(kubectl("patch", "pod", "slow", "--subresource=status", `--patch={"status": {"conditions": [{"type": "winddown.dev/serving", "status": "False", "reason": "Quarantined"}]}}`)...)
	hangUp("second", func() bool { return len(n.Log("slow").Only(actors.Begin)) == 2 })
	assert.Len(t, n.Log("slow").Only(actors.Undo), 2)
	assert.Equal(t, "Quarantined", gate().Reason)
}
