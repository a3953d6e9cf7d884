//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// check asks in all three ways, which have to agree: with an administrator's credentials
// from another node, with none on the node itself, and from its agent's route.
func (c cluster) check(worker node) api.NodeCheck {
	c.t.Helper()
	c.Until("the agent has published its settings", func() bool {
		return worker.Object().Annotations[api.SettingsAnnotation] != "" && nodespec.WhyUnprotected(worker.Object(), time.Now()) == ""
	})
	remote, stderr, code := c.Try("winddown", "check", "--node", worker.Name, "-o", "json", "--kubeconfig", "/etc/kubernetes/admin.conf")
	require.Empty(c.t, stderr)
	doc := decode[api.RebootCheck](c.t, remote)
	local, stderr, localCode := worker.Try("env", "-u", "KUBECONFIG", "winddown", "check", "-o", "json")
	require.Empty(c.t, stderr)
	status, served := worker.get("/v1/check")
	assert.JSONEq(c.t, remote, local)
	assert.JSONEq(c.t, remote, served)
	if doc.Nodes[0].Safe {
		assert.Equal(c.t, []int{0, 0, http.StatusOK}, []int{code, localCode, status})
		worker.awaitMetric("reboot_safe 1")
	} else {
		assert.Equal(c.t, []int{1, 1, http.StatusConflict}, []int{code, localCode, status})
		worker.awaitMetric("reboot_safe 0")
	}
	return doc.Nodes[0]
}

// outcomes has, for each workload, its fate and then its findings.
func outcomes(verdict api.NodeCheck) map[string]string {
	all := map[string]string{}
	for _, p := range verdict.Pods {
		name, _, _ := strings.Cut(p.Name, "-")
		all[name] = string(p.Fate)
		for _, f := range verdict.Findings {
			if f.Pod == p.Name {
				all[name] += " " + f.ID
			}
		}
	}
	return all
}

func TestSlowRebootDoesWhatCheckSaid(t *testing.T) {
	c := startCluster(t, 2, rig.Options{})
	testASafeNode(t, c, c.workers[0])
	testEachKindOfBreakage(t, c, c.workers[1])
}

func testASafeNode(t *testing.T, c cluster, worker node) {
	db := c.deployQuorum()
	apps := []app{newApp("solo", worker), newApp("spread", worker, c.node)}
	c.deploy(apps...)
	traffic := clients{"one replica": c.ThroughKubeProxy("solo"), "spread replicas": c.ThroughKubeProxy("spread")}
	traffic.awaitSteady()
	worker.awaitMetric("inhibitor_held 1")

	verdict := c.check(worker)
	require.True(t, verdict.Safe, "%+v", verdict)
	assert.Equal(t, map[string]string{"solo": "moves", "spread": "moves", "db": "stays"}, outcomes(verdict))

	residents := worker.residents()
	t0 := worker.powerOff()
	traffic.stop(c, apps...)
	traffic.verifyNoneFailed(t, t0)
	worker.verify(t, t0, residents...)
	assert.Len(t, c.readyReplicas(db), 2, "its member stays down")
	t.Logf("check said %s, and it took %s", verdict.Seconds, worker.lastReport().Seconds)

	t.Run("the other worker has to wait until this one is back", func(t *testing.T) {
		other := c.check(c.workers[1])
		assert.True(t, other.MayPass)
		assert.Equal(t, "stays disruption-budget-exhausted", outcomes(other)["db"])
	})
	worker.Boot()
	worker.awaitUncordoned()
	c.remove(apps...)
	c.awaitQuorum(db)
}

func testEachKindOfBreakage(t *testing.T, c cluster, worker node) {
	recreated, pinned, strict, stubborn := newApp("recreated", worker), newApp("pinned", worker), newApp("strict", worker, c.node), newApp("stubborn", worker, c.node)
	recreated.strategy, pinned.pod.Spec.NodeSelector = appsv1.RecreateDeploymentStrategyType, map[string]string{corev1.LabelHostname: worker.Name}
	stubborn.pod = actors.Replicated(actors.Pod("stubborn", 3, actors.Main("app", "never").Serving("tcp")))
	c.deploy(recreated, pinned, strict, stubborn)
	c.deployStrictBudget(strict.pod)
	job := c.deployJobWithoutRetries(worker)
	broken := clients{"recreated": c.ThroughKubeProxy("recreated"), "pinned": c.ThroughKubeProxy("pinned")}
	whole := clients{"a budget that is broken": c.ThroughKubeProxy("strict")}
	broken.awaitSteady()
	whole.awaitSteady()

	verdict := c.check(worker)
	assert.Equal(t, map[string]string{
		"db": "stays", "recreated": "moves service-outage", "pinned": "stays service-outage",
		"strict": "moves disruption-budget-exhausted", "stubborn": "moves killed-at-deadline", "once": "lost pod-lost",
	}, outcomes(verdict))

	residents, t0 := worker.residents(), time.Now()
	t.Run("winddown reboot leaves the node as it was", func(t *testing.T) {
		stdout, stderr, code := worker.Try("winddown", "reboot")
		assert.Equal(t, 1, code)
		assert.Contains(t, stdout, "is not safe to reboot")
		assert.Contains(t, stderr, "left as it was")
		assert.False(t, worker.Object().Spec.Unschedulable)
		for _, pod := range residents {
			assert.Empty(t, worker.Log(pod.Name).Since(t0).Only(actors.Hook, actors.Term), pod.Name)
		}
	})

	worker.powerOff()
	defer worker.logStepsOnFailure()
	whole.stop(c, recreated, strict, stubborn)
	whole.verifyNoneFailed(t, t0)
	for name, client := range broken {
		client.Stop()
		assert.NotEmpty(t, client.FailedSince(t0), "Service %s has an outage", name)
	}
	assert.Empty(t, c.readyReplicas(pinned.pod), "it stays down")
	assert.Contains(t, stepOf(entryOf(t, worker.lastReport(), strict.pod).Steps, api.Evict).Detail, "it stops against disruption budget")
	killed := worker.Log(residents[slices.IndexFunc(residents, func(p *corev1.Pod) bool { return p.Labels["app"] == "stubborn" })].Name)
	assert.Equal(t, []string{"app " + actors.Term}, killed.Only(actors.Term, actors.Exit), "it is killed")
	c.Until("the Job has failed", func() bool {
		got, err := c.API.BatchV1().Jobs("default").Get(t.Context(), job.Name, metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(got.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed })
	})
}

func TestAPoweroffPassesOverBudgetsOnlyForAPodThatAcceptsIt(t *testing.T) {
	c := startCluster(t, 1, rig.Options{})
	worker := c.workers[0]
	strict, twice := newApp("strict", worker, c.node), newApp("twice", worker, c.node)
	c.deploy(strict, twice)
	c.deployStrictBudget(strict.pod)
	c.deployBudget("one", twice.pod, 1)
	c.deployBudget("two", twice.pod, 1)
	assert.Equal(t, map[string]string{"strict": "moves disruption-budget-exhausted", "twice": "moves disruption-budget-exhausted"}, outcomes(c.check(worker)))

	residents := worker.residents()
	for _, pod := range residents {
		patch := `{"metadata": {"annotations": {"winddown.dev/ignore": "disruption-budget-exhausted"}}}`
		_, err := c.API.CoreV1().Pods("default").Patch(t.Context(), pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	c.Until("the agent has seen that", func() bool {
		return strings.Count(worker.Read("/var/lib/winddown/pods.json"), api.IgnoreAnnotation) == len(residents)
	})
	t0 := time.Now()
	worker.Try("winddown", "poweroff") // it may end with its node
	worker.WaitOff()
	worker.verify(t, t0, residents...)
	assert.Contains(t, stepOf(entryOf(t, worker.lastReport(), strict.pod).Steps, api.Evict).Detail, "it stops against disruption budget")
	assert.Contains(t, stepOf(entryOf(t, worker.lastReport(), twice.pod).Steps, api.Evict).Detail, "more than one PodDisruptionBudget")
}

func (c cluster) deployStrictBudget(pod *corev1.Pod) { c.deployBudget(pod.Name, pod, 0) }

// deployBudget takes a pod with two replicas.
func (c cluster) deployBudget(name string, pod *corev1.Pod, maxUnavailable int32) {
	budgets := c.API.PolicyV1().PodDisruptionBudgets("default")
	_, err := budgets.Create(c.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(maxUnavailable)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.Until("the budget has counted its pods", func() bool {
		budget, err := budgets.Get(c.t.Context(), name, metav1.GetOptions{})
		return err == nil && budget.Status.CurrentHealthy == 2
	})
}

func (c cluster) deployJobWithoutRetries(worker node) *corev1.Pod {
	pod := jobPod("once", corev1.RestartPolicyNever)
	pod.Spec.NodeName = worker.Name
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: template(pod)}}
	_, err := c.API.BatchV1().Jobs("default").Create(c.t.Context(), job, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.awaitReplicas(pod, 1)
	return pod
}
