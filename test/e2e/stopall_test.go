//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func (n node) refuses(because string, command ...string) {
	n.t.Helper()
	_, stderr, code := n.Try(command...)
	require.Equal(n.t, 2, code, stderr)
	assert.Contains(n.t, stderr, because)
}

func (n node) leaseRenewal() time.Time {
	lease, err := n.API.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(n.t.Context(), n.Name, metav1.GetOptions{})
	if err != nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}

func TestStopAllAndResume(t *testing.T) {
	n := start(t, rig.Options{})
	web, db := n.Deploy("Deployment", webPod("web")), n.Deploy("StatefulSet", n.withClaim(simplePod("db")))
	stateless := n.Deploy("StatefulSet", simplePod("stateless"))
	n.awaitKnown(web, db, stateless)
	n.Until("the kubelet has a Lease", func() bool { return !n.leaseRenewal().IsZero() })
	_, err := n.API.PolicyV1().PodDisruptionBudgets("default").Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: web.Labels}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	// Another node that only looks ready is enough to make pods movable.
	_, err = n.API.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n2"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	t0 := time.Now()
	n.refuses("disruption budget default/web protects default/web-", "winddown", "stop", "default/"+n.Pods(web)[0].Name)
	n.refuses("disruption budget default/web protects default/web-", "winddown", "stop", "--all")
	n.runController()
	n.refuses("Disruption budget web allows no disruption", "winddown", "stop", "--all")
	stdout, stderr, code := n.Try("winddown", "stop", "--all", "--dry-run", "-o", "json")
	assert.Equal(t, 1, code, stderr)
	planned := decode[api.Document](t, stdout)
	require.Len(t, planned.Findings, 1)
	assert.Regexp(t, "would be refused: .*Disruption budget web allows no disruption", planned.Findings[0].Message)
	require.False(t, n.Object().Spec.Unschedulable)
	for _, pod := range []*corev1.Pod{web, db, stateless} {
		require.Empty(t, n.Log(pod.Name).Since(t0))
		require.Nil(t, n.Pods(pod)[0].DeletionTimestamp)
	}

	before := map[*corev1.Pod]corev1.Pod{web: n.Pods(web)[0], db: n.Pods(db)[0], stateless: n.Pods(stateless)[0]}
	doc := decode[api.Document](t, n.Run("winddown", "stop", "--all", "--force", "-o", "json"))
	assert.Equal(t, planned.Seconds, doc.Shutdown.PlannedSeconds)
	n.inOrder(t, t0, web, db)
	for pod, old := range before {
		kept := len(n.Pods(pod)) == 1 && n.Pods(pod)[0].UID == old.UID
		assert.Equal(t, pod == db, kept, "only the pod with local data keeps its object, and this is %s", pod.Name)
	}

	n.Run("systemctl", "restart", "winddown")
	renewed := n.leaseRenewal()
	n.Until("the Lease is renewed for the paused kubelet", func() bool { return n.leaseRenewal().After(renewed) })
	assert.True(t, n.Object().Spec.Unschedulable)
	assert.Regexp(t, `(?s)^Mode: +enforce\nLock: +held.*\nFence: +up \(paused kubelet.service\) until .*\nShutdown: complete, 3 of 3 pods stopped`, n.Run("winddown", "status"))
	n.verify(t, t0, web, db, stateless)

	require.NoError(t, n.API.CoreV1().Nodes().Delete(t.Context(), "n2", metav1.DeleteOptions{}))
	n.Run("winddown", "resume")
	n.awaitUncordoned()
	n.AwaitRunning(t0, web, db, stateless)
	assert.NotContains(t, n.Run("systemctl", "list-timers", "--all"), "winddown")

	t0 = time.Now()
	n.Run("winddown", "stop", "--all", "--force", "--hold=1s")
	n.awaitUncordoned()
	n.AwaitRunning(t0, web, db, stateless)

	n.Run("winddown", "stop", "--all", "--force")
	n.setUnschedulable(false)
	n.setUnschedulable(true)
	n.Run("winddown", "resume")
	assert.True(t, n.Object().Spec.Unschedulable, "a cordon that someone renewed during the hold is theirs")

	n.Run("winddown", "stop", "--all", "--force")
	assert.Len(t, decode[api.Shutdowns](t, n.Run("winddown", "report", "--list", "-o", "json")).Items, 4)
	assert.Equal(t, doc, decode[api.Document](t, n.Run("winddown", "report", "4", "-o", "json")))
	t0 = n.powerOff()
	assert.Empty(t, n.Log("web").Since(t0), "a power-off during the hold wakes nothing")
}

func TestAStragglerAndAPodDeletedBehindTheFence(t *testing.T) {
	n := start(t, rig.Options{Config: "budget: 12s\nsettle: 0s"})
	stubborn, logs := n.Deploy("Pod", actors.Pod("stubborn", 14, actors.Main("app", "never"))), n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(stubborn, logs)

	t0 := time.Now()
	n.Run("systemd-run", "winddown", "stop", "--all")
	n.awaitLog(stubborn, "app", actors.Term)
	require.NoError(t, n.API.CoreV1().Pods("default").Delete(t.Context(), n.Pods(logs)[0].Name, metav1.DeleteOptions{}))
	n.Until("the Node shows the shutdown under way", func() bool { return strings.Contains(n.Object().Annotations[api.ReportAnnotation], `"unfinished"`) })
	n.awaitMetric(`last_shutdown_info{cause="command",outcome="partial"} 1`)
	n.Until("the straggler is killed", func() bool {
		_, _, code := n.Try("sh", "-c", "grep -qs -e '-takes=[n]ever' /proc/[0-9]*/cmdline")
		return code != 0
	})
	n.verify(t, t0, stubborn, logs)
	assert.Contains(t, n.Journal("-u", "winddown", "-p", "err"), `"a container was left running","pod":"default/stubborn"`)
	assert.Regexp(t, `LeftRunning +pod/stubborn +app: `, n.Run(kubectl("get", "events", "-A", "--field-selector", "source=winddown,type=Warning")...))
}
