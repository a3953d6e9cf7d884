//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// The tests in this file are of shutdowns that could go worse with winddown than without.

func findingOn(doc api.Document, id string, pod *corev1.Pod) api.Finding {
	if i := slices.IndexFunc(doc.Findings, func(f api.Finding) bool { return f.ID == id && f.Pod == pod.Name }); i >= 0 {
		return doc.Findings[i]
	}
	return api.Finding{}
}

func TestEveryPlanWarnsOfAPodThatMayNotFitTheBudget(t *testing.T) {
	n := start(t, rig.Options{Config: "budget: 10s\nsettle: 0s\nwaves: [{name: apps}, {name: last, selector: app=logs, reserve: 5s}]"})
	slow, logs := actors.Pod("slow", 13, actors.Main("app", "never")), actors.Pod("logs", 1, actors.Main("app", "0s"))
	slow.Annotations = nil // so that its exit time is not known
	n.awaitKnown(n.Deploy("Pod", slow), n.Deploy("Pod", logs))
	n.Until("the node has published its settings", func() bool { return n.Object().Annotations["winddown.dev/settings"] != "" })

	for _, command := range [][]string{
		{"stop", "--all", "--dry-run"},
		{"plan", "--node", n.Name, "--trigger", "winddown", "--kubeconfig", "/etc/kubernetes/admin.conf"},
		{"stop", "--all"},
	} {
		stdout, _, _ := n.Try(slices.Concat([]string{"winddown", "-o", "json"}, command)...)
		doc := decode[api.Document](t, stdout)
		require.Len(t, doc.Waves, 2, command)
		assert.Equal(t, "last", doc.Waves[1].Name, command)
		assert.Contains(t, findingOn(doc, "grace-cut-by-node", slow).Remedy, "budget: ", command)
		assert.Zero(t, findingOn(doc, "grace-cut-by-node", logs), command)
	}
	assert.Contains(t, stepOf(entryOf(t, n.lastReport(), logs).Steps, "order").Detail, "default/slow")
	n.Until("the report has the end of the pod that did not fit", func() bool { return entryOf(t, n.lastReport(), slow).Containers[0].Killed })
}

func TestAJobThatFinishesByItselfSucceedsOnce(t *testing.T) {
	n := start(t, rig.Options{Config: "settle: 3s"})
	finishing := func(name string, app actors.Actor) *corev1.Pod {
		pod := actors.Pod(name, 30, app.With("-until="+actors.LogDir+"/"+name+".done"))
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		return n.Deploy("Job", pod)
	}
	inSettle, inSleep := finishing("in-settle", actors.Main("app", "0s")), finishing("in-sleep", actors.Main("app", "0s").SleepHook(20))
	told := finishing("told", actors.Main("app", "0s").ExecHook("20s"))
	n.awaitKnown(inSettle, inSleep, told)
	n.Run(kubectl("create", "service", "clusterip", inSettle.Name, "--tcp=80")...) // only a Service's pods settle

	t0 := time.Now()
	n.Run("systemd-run", "winddown", "stop", "--all")
	n.Until("the pods are withdrawn", func() bool { return n.Pods(inSettle)[0].Status.Conditions != nil && !isReady(n.Pods(inSettle)[0]) })
	assert.False(t, podspec.Holds(&n.Pods(inSettle)[0], corev1.ContainersReady), "AWS's load balancers go by this")
	n.Write(actors.LogDir+"/in-settle.done", "")
	n.awaitLog(told, "app", actors.Hook)
	n.Write(actors.LogDir+"/in-sleep.done", "")
	n.Write(actors.LogDir+"/told.done", "")
	n.awaitMetric(`last_shutdown_info{cause="command",outcome="complete"} 1`)
	n.Run("winddown", "resume")

	n.Until("the Job whose hook may have told it to quit runs again", func() bool { return n.Log("told").Since(t0).Has("app", actors.Start) })
	for _, pod := range []*corev1.Pod{inSettle, inSleep} {
		var job *batchv1.Job
		n.Until(pod.Name+" has succeeded", func() bool {
			job, _ = n.API.BatchV1().Jobs("default").Get(t.Context(), pod.Name, metav1.GetOptions{})
			return job.Status.Succeeded == 1
		})
		assert.Zero(t, job.Status.Failed, pod.Name)
		assert.Equal(t, []string{"app start", "app exit"}, n.Log(pod.Name).Only(actors.Start, actors.Term, actors.Exit), pod.Name)
	}
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

func TestAPodThatIsDeletedJustBeforeTheFenceGetsOneHook(t *testing.T) {
	n := start(t, rig.Options{Config: "settle: 0s"})
	var racing []*corev1.Pod
	for _, name := range []string{"a", "b", "c", "d"} {
		racing = append(racing,
			n.Deploy("Pod", actors.Pod("exec-"+name, 30, actors.Main("app", "1s").ExecHook("0s"))),
			n.Deploy("Pod", actors.Pod("http-"+name, 30, actors.Main("app", "1s").Serving("tcp").HTTPHook("0s"))))
	}
	n.awaitKnown(racing...)
	deleteAndStop := func(pods ...*corev1.Pod) api.Document {
		t0 := time.Now()
		for _, pod := range pods {
			require.NoError(t, n.API.CoreV1().Pods("default").Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
		}
		doc := decode[api.Document](t, n.Run("winddown", "stop", "--all", "-o", "json"))
		for _, pod := range pods {
			assert.Equal(t, []string{"app hook", "app signal:15"}, n.Log(pod.Name).Since(t0).Only(actors.Hook, actors.Term), pod.Name)
		}
		n.Run("winddown", "resume")
		n.awaitUncordoned()
		return doc
	}
	deleteAndStop(racing...)

	unseen := n.Deploy("Pod", simplePod("unseen"))
	n.awaitKnown(unseen)
	n.Run("systemctl", "stop", "kubelet")
	assert.Contains(t, stepOf(entryOf(t, deleteAndStop(unseen), unseen).Steps, api.Fence).Detail, "had not begun")
}

func TestAFrozenRuntimeCostsOnlyWhatNeedsIt(t *testing.T) {
	n := start(t, rig.Options{SignalPath: "auto", Config: "budget: 40s\nsettle: 0s"})
	web := n.Deploy("Deployment", actors.Pod("web", 30, actors.Sidecar("proxy", "0s"), actors.Main("app", "200ms").Serving("tcp").HTTPHook("200ms")))
	stubborn := n.Deploy("Pod", actors.Pod("stubborn", 2, actors.Main("app", "never")))
	logs := n.Deploy("DaemonSet", actors.Pod("logs", 30, actors.Main("app", "0s")))
	n.awaitKnown(web, stubborn, logs)
	n.Run("systemctl", "kill", "--kill-who=main", "--signal=STOP", "containerd")

	t0 := n.powerOff()
	n.verify(t, t0, web, stubborn, logs)
	n.inOrder(t, t0, web, logs)
	doc := n.lastReport()
	assert.Equal(t, api.Logind, doc.Shutdown.Cause, "the ordered unit does not begin again")
	assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	assert.Len(t, doc.Pods, 3)
}
