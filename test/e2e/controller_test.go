//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	calls "github.com/winddown-dev/winddown/internal/shutdown/cluster"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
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

// strand makes a Node that has no kubelet, with an overdue pod of the same name on
// it. With a boot ID, the Node has a receipt of that boot for the pod.
func (n node) strand(name, owner, bootID string) {
	ctx := n.t.Context()
	pod := simplePod(name)
	if pod.Spec.NodeName = name; owner != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "test/v1", Kind: owner, Name: name, UID: "owner", Controller: new(true)}}
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		NodeInfo:   corev1.NodeSystemInfo{BootID: "this-boot"},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastHeartbeatTime: metav1.NewTime(time.Now().Add(-time.Hour))}},
	}}
	n.Deploy("Pod", pod)
	if bootID != "" {
		node.Annotations = map[string]string{api.ReceiptAnnotation: fmt.Sprintf(`{"bootID": %q, "time": %q, "pods": [%q]}`, bootID, time.Now().Format(time.RFC3339), n.uidOf(name))}
	}
	_, err := n.API.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	require.NoError(n.t, err)
	require.NoError(n.t, n.API.CoreV1().Pods("default").Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}))
}

// The API server is on the node, so a node that is off is one whose pods were
// stopped and whose kubelet and agent then fall silent (rancher/rke2#3913).
func TestStrandedPodsAreReleasedOnlyOnEvidence(t *testing.T) {
	n := start(t, rig.Options{ControllerManagerFlags: "--node-monitor-grace-period=15s --node-monitor-period=1s"})
	// The unit's sandbox would hide the rig's boot ID, which the kubelet reports.
	n.Run("systemctl", "stop", "winddown")
	n.Run("systemd-run", "--unit=agent", "winddown", "agent", "--mode=enforce", "--release=never")
	db := n.Deploy("StatefulSet", simplePod("db"))
	n.awaitKnown(db)
	old := n.uidOf("db-0")
	n.strand("unreachable", "StatefulSet", "")
	n.strand("earlier-boot", "", "earlier-boot")

	n.Run("winddown", "stop", "--all")
	n.Run("systemctl", "stop", "agent")
	require.NoError(t, n.API.CoreV1().Pods("default").Delete(t.Context(), "db-0", metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}))
	n.startController("partitioned")
	n.awaitControllerMetric("standstill 1")
	require.Equal(t, old, n.uidOf("db-0"), "three of three nodes are not ready")
	n.Run("systemctl", "stop", "partitioned")

	for i := range 3 {
		_, err := n.API.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("spare-", i)}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	keepSparesReady := n.keepReady("spare-0", "spare-1", "spare-2")
	defer keepSparesReady()
	n.startController("dry", "--dry-run")
	n.awaitControllerMetric(`actions_total{action="StrandedPodReleased",result="dry-run"} 1`)
	require.Equal(t, old, n.uidOf("db-0"))
	n.Run("systemctl", "stop", "dry")

	n.startController("controller")
	n.awaitEvent("StrandedPodReleased", "db-0")
	n.awaitControllerMetric("pending_actions 0")
	assert.NotEqual(t, old, n.uidOf("db-0"))
	assert.NotEmpty(t, n.uidOf("unreachable"))
	assert.NotEmpty(t, n.uidOf("earlier-boot"))

	// A second replica takes over only when the first has gone.
	n.startController("second", "--listen=127.0.0.1:9777", "--force-after=1s", "--out-of-service")
	n.Until("the second replica is up", func() bool { status, _ := n.get("http://127.0.0.1:9777/readyz"); return status == 200 })
	require.NotEmpty(t, n.uidOf("earlier-boot"))
	n.Run("systemctl", "stop", "controller")
	n.awaitEvent("StrandedPodReleased", "earlier-boot")
	n.awaitEvent("OutOfService", rig.NodeName)
	assert.NotEmpty(t, n.uidOf("unreachable"), "time alone releases no StatefulSet's pod")

	n.Run("sh", "-c", "systemctl kill -s KILL kubelet && systemctl restart kubelet")
	n.awaitEvent("BackInService", rig.NodeName)
	assert.False(t, slices.ContainsFunc(n.Object().Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }))
}

// keepReady reports for Nodes that have no kubelet, until its result is called.
func (n node) keepReady(names ...string) (stop func()) {
	report := func() {
		patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`, time.Now().Format(time.RFC3339))
		for _, name := range names {
			_, err := n.API.CoreV1().Nodes().PatchStatus(n.t.Context(), name, patch)
			assert.NoError(n.t, err)
		}
	}
	report()
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-time.After(2 * time.Second):
				report()
			case <-quit:
				return
			}
		}
	}()
	return func() { close(quit); <-done }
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

func TestNoWriteReachesASuccessor(t *testing.T) {
	n := start(t, rig.Options{})
	db := n.Deploy("StatefulSet", simplePod("db"))
	n.awaitKnown(db)
	old, t0 := kube.RefOf(&n.Pods(db)[0]), time.Now()
	n.Run(kubectl("delete", "pod", "db-0")...)
	n.AwaitRunning(t0, db)
	successor := n.uidOf("db-0")

	api := calls.New(kube.New(func() kubelet.Identity { return kubelet.Identity{Kubeconfig: n.Kubeconfig()} }))
	for _, err := range []error{
		api.Drain(t.Context(), old), api.Fail(t.Context(), old), api.MarkNotReady(t.Context(), old, true), api.Evict(t.Context(), old), api.Delete(t.Context(), old),
	} {
		assert.ErrorContains(t, err, string(old.UID))
	}
	now := n.Pods(db)[0]
	assert.Equal(t, successor, now.UID)
	assert.Nil(t, now.DeletionTimestamp)
	assert.True(t, podspec.IsReady(&now))
}
