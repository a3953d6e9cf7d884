//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestSlowTimerLiftsTheFenceOfADeadAgent(t *testing.T) {
	n := start(t, rig.Options{Config: "budget: 8s\nsettle: 0s"})
	app := n.Deploy("Pod", simplePod("app"))
	n.awaitKnown(app)

	t0 := time.Now()
	n.Run("sh", "-c", "winddown stop --all --hold=3s && systemctl stop winddown")
	require.Contains(t, n.Run("cat", "/proc/"+n.mainPID("kubelet")+"/status"), "T (stopped)")
	n.AwaitRunning(t0, app)

	n.Run("systemctl", "start", "winddown")
	n.awaitUncordoned()
	n.awaitMetric("shutdown_in_progress 0")

	// An agent that is back within the hold leaves a kubelet that was restarted by hand.
	t0 = time.Now()
	n.Run("sh", "-c", "winddown stop --all && systemctl stop winddown && systemctl kill -s KILL kubelet && systemctl restart kubelet")
	n.AwaitRunning(t0, app)
	n.Run("systemctl", "start", "winddown")
	n.awaitUncordoned()
	n.awaitMetric("shutdown_in_progress 0")
}

// The Lease, the node's grace period and the kubelet's watchdog are all shorter than the fence.
func TestSlowFenceOutlastsARestartOfEverything(t *testing.T) {
	n := start(t, rig.Options{
		Config: "settle: 0s", KubeletConfig: "nodeLeaseDurationSeconds: 10\n", ControllerManagerFlags: "--node-monitor-grace-period=15s --node-monitor-period=1s",
		Files: map[string]string{"/etc/systemd/system/kubelet.service.d/watchdog.conf": "[Service]\nWatchdogSec=15\n"},
	})
	db := n.Deploy("Pod", actors.Pod("db", 60, actors.Sidecar("logs", "0s"), actors.Sidecar("proxy", "3s"), actors.Main("app", "3s")))
	stubborn, logs := n.Deploy("Pod", actors.Pod("stubborn", 8, actors.Main("app", "never"))), n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(db, stubborn, logs)
	firstKubelet := n.mainPID("kubelet")

	t0 := time.Now()
	n.Run("systemd-run", "winddown", "stop", "--all")
	n.awaitLog(db, "app", actors.Term)
	n.awaitLog(stubborn, "app", actors.Term)
	n.Run("systemctl", "restart", "containerd")
	n.awaitLog(db, "proxy", actors.Term)
	n.Run("systemctl", "kill", "--signal=KILL", "winddown")
	n.Until("the shutdown is complete", func() bool { return n.lastReport().Shutdown.Outcome == api.Complete })
	n.Until("the fence has outlasted them all", func() bool {
		object := n.Object()
		for _, c := range object.Status.Conditions {
			require.False(t, c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue, "the node was declared lost")
		}
		return n.leaseRenewal().After(t0.Add(25*time.Second)) && n.mainPID("kubelet") != firstKubelet
	})
	n.verify(t, t0, db, stubborn, logs)
	n.inOrder(t, t0, stubborn, logs)
	assert.True(t, entryOf(t, n.lastReport(), stubborn).Containers[0].Killed)

	// An agent that can read none of its files still brings the kubelet back.
	n.Run("systemctl", "stop", "winddown")
	n.Run("sh", "-c", `truncate -s 20 /run/winddown/fence.json /var/lib/winddown/*.json && sed -i 's/"version":1/"version":2/' /run/winddown/journal.jsonl`)
	n.Run("systemctl", "start", "winddown")
	n.awaitUncordoned()
	n.AwaitRunning(t0, db, stubborn, logs)
}
