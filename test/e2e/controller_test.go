//go:build e2e

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

const controllerMetrics = "http://127.0.0.1:9776/metrics"

func kubectl(args ...string) []string {
	return append([]string{"kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"}, args...)
}

func (n node) apply(name string) {
	text, err := os.ReadFile("../../deploy/" + name)
	require.NoError(n.t, err)
	n.Write("/tmp/"+name, string(text))
	n.Run(kubectl("apply", "--validate=false", "-f", "/tmp/"+name)...)
}

const controllerConfig = "/etc/winddown/controller.conf"

// admitController gives it credentials that have the shipped role, and no more.
func (n node) admitController() {
	n.apply("controller-role.yaml")
	n.Write(controllerConfig, strings.Replace(n.Read("/etc/kubernetes/admin.conf"),
		`"token":`, `"as": "system:serviceaccount:kube-system:winddown-controller", "token":`, 1))
	n.Until("NodeShutdowns are served", func() bool { _, _, code := n.Try(kubectl("get", "nodeshutdowns")...); return code == 0 })
}

// runController starts the package's unit, and returns when it leads.
func (n node) runController() {
	n.admitController()
	n.Run("systemctl", "enable", "--now", "winddown-controller")
	n.awaitControllerMetric("leader 1")
}

// startController runs it with flags, as a unit of that name.
func (n node) startController(unit string, flags ...string) {
	n.admitController()
	n.Run(append([]string{"systemd-run", "--unit=" + unit, "winddown", "controller", "--kubeconfig=" + controllerConfig}, flags...)...)
}

// stageOf returns the row that kubectl shows for a node's shutdown.
func (n node) stageOf(worker node) string {
	row, _, _ := n.Try(kubectl("get", "nodeshutdown", worker.Name, "--no-headers")...)
	return row
}

func (n node) awaitStage(worker node, stage api.Stage) {
	n.t.Helper()
	n.Until(worker.Name+" is "+string(stage), func() bool { return strings.Contains(n.stageOf(worker), " "+string(stage)+" ") })
}

func (n node) awaitControllerMetric(line string) {
	n.t.Helper()
	n.Until("the controller's metrics have "+line, func() bool {
		_, metrics := n.get(controllerMetrics)
		return strings.Contains(metrics, "\nwinddown_controller_"+line+"\n")
	})
}

func (n node) uidOf(name string) types.UID {
	pod, err := n.API.CoreV1().Pods("default").Get(n.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	return pod.UID
}

// The API server is on the node, so a node that is off is one whose pods were
// stopped and whose kubelet and agent then fall silent (rancher/rke2#3913).
// Package apiserver has the cases in which the evidence falls short.
func TestAReceiptReleasesAStrandedPod(t *testing.T) {
	n := start(t, rig.Options{ControllerManagerFlags: "--node-monitor-grace-period=15s --node-monitor-period=1s"})
	// The unit's sandbox would hide the rig's boot ID, which the kubelet reports.
	n.Run("systemctl", "stop", "winddown")
	n.Run("systemd-run", "--unit=agent", "winddown", "agent", "--mode=enforce", "--release=never")
	db := n.Deploy("StatefulSet", simplePod("db"))
	n.awaitKnown(db)
	old := n.uidOf("db-0")

	n.Run("winddown", "stop", "--all")
	n.Run("systemctl", "stop", "agent")
	require.NoError(t, n.API.CoreV1().Pods("default").Delete(t.Context(), "db-0", metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}))
	n.startController("controller", "--out-of-service")
	n.awaitEvent("StrandedPodReleased", "db-0")
	assert.NotEqual(t, old, n.uidOf("db-0"))
	n.awaitEvent("OutOfService", rig.NodeName)

	n.Run("sh", "-c", "systemctl kill -s KILL kubelet && systemctl restart kubelet")
	n.awaitEvent("BackInService", rig.NodeName)
	assert.False(t, slices.ContainsFunc(n.Object().Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }))
}

// kubernetes/kubernetes#122122
func TestTheKubeletsDebrisIsCleared(t *testing.T) {
	n := start(t, rig.Options{Config: "mode: observe", KubeletConfig: "shutdownGracePeriod: 20s\n"})
	web := n.Deploy("Deployment", simplePod("web"))
	job := n.Deploy("Job", jobPod("job", corev1.RestartPolicyNever))
	n.Deploy("Pod", actors.Pod("slow", 4, actors.Main("app", "never"))) // gives the others' status time to be written
	n.awaitKnown(web, job)
	n.awaitLog(simplePod("slow"), "app", actors.Start)
	old, jobsPod := n.Pods(web)[0], n.Pods(job)[0]
	n.powerOff()
	n.Boot()
	n.Until("the old pod has ended", func() bool {
		pod, err := n.API.CoreV1().Pods("default").Get(t.Context(), old.Name, metav1.GetOptions{})
		return err == nil && podspec.IsFinished(pod)
	})

	n.startController("controller")
	n.awaitEvent("ShutdownDebrisDeleted", old.Name)
	n.awaitControllerMetric("pending_actions 0")
	assert.Empty(t, n.uidOf(old.Name))
	assert.Equal(t, jobsPod.UID, n.uidOf(jobsPod.Name))
}
