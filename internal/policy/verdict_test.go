package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/standin"
)

// world has the nodes a1 and a2 in one zone, and b1 and b2 in another. a1 is the one that is checked.
type world struct {
	standin.Cluster
	nodes map[string]*corev1.Node
	// pod is the template of run.
	pod   *corev1.Pod
	lease *coordinationv1.Lease
}

func newWorld() *world {
	w := &world{nodes: map[string]*corev1.Node{}, pod: actors.Pod("app", 30, actors.Main("main", "1s"))}
	w.lease = w.Controller()
	for _, name := range []string{"a1", "a2", "b1", "b2"} {
		w.nodes[name] = w.Node(name, name[:1])
	}
	return w
}

func (w *world) run(kind string, nodes ...string) *standin.Workload {
	return w.Workload(kind, w.pod, nodes...)
}

func (w *world) others(change func(*corev1.Node)) {
	for _, name := range []string{"a2", "b1", "b2"} {
		change(w.nodes[name])
	}
}

func (w *world) shutDown(name string) {
	w.nodes[name].Spec.Unschedulable, w.nodes[name].Annotations[api.CordonAnnotation] = true, "2026-01-01T00:00:00Z"
}

func (w *world) claim(volume corev1.PersistentVolumeSpec) {
	w.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	w.Add(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: volume}, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pv", AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}},
	})
}

func run(t *testing.T, server *standin.Server, q check.Query) (api.RebootCheck, error) {
	cluster, err := reader.New(reader.Query{Kubeconfig: server.Kubeconfig})
	require.NoError(t, err)
	return check.Run(cluster.Snapshot(t.Context()), q)
}

// verdict also checks that one node by itself and the whole cluster give the same answer.
func (w *world) verdict(t *testing.T) api.NodeCheck {
	server := w.Serve(t)
	alone, err := run(t, server, check.Query{Names: []string{"a1"}})
	require.NoError(t, err)
	all, err := run(t, server, check.Query{})
	require.NoError(t, err)
	require.Len(t, all.Nodes, len(w.nodes))
	assert.Contains(t, all.Nodes, alone.Nodes[0])
	return alone.Nodes[0]
}

// summary is as in "unsafe service-outage: stays moves".
func summary(n api.NodeCheck) string {
	words := []string{map[[2]bool]string{{true, false}: "safe", {false, true}: "later", {false, false}: "unsafe"}[[2]bool{n.Safe, n.MayPass}]}
	for _, f := range n.Findings {
		words = append(words, f.ID)
	}
	text := strings.Join(words, " ") + ":"
	for _, p := range n.Pods {
		text += " " + string(p.Fate)
	}
	return text
}

type scenario struct {
	prepare func(*world)
	// says is in a finding's message or in a pod's reason.
	want, says string
}

func runAll(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			s.prepare(w)
			verdict := w.verdict(t)
			assert.Equal(t, s.want, summary(verdict), "%+v", verdict)
			assert.Contains(t, fmt.Sprintf("%+v", verdict), s.says)
		})
	}
}

func TestWhichServiceLosesItsLastEndpoint(t *testing.T) {
	runAll(t, map[string]scenario{
		"an empty node":             {func(*world) {}, "safe:", ""},
		"one replica":               {func(w *world) { w.run("Deployment", "a1").Served() }, "safe: moves", ""},
		"a spread StatefulSet":      {func(w *world) { w.run("StatefulSet", "a1", "b1").Served() }, "safe: moves", ""},
		"a DaemonSet":               {func(w *world) { w.run("DaemonSet", "a1", "a2").Served() }, "safe: stays", ""},
		"no Service":                {func(w *world) { w.run("StatefulSet", "a1") }, "safe: moves", ""},
		"a StatefulSet on one node": {func(w *world) { w.run("StatefulSet", "a1", "a1").Served() }, "unsafe service-outage: moves moves", "until this pod's replacement is ready"},
		"a pod without an owner":    {func(w *world) { w.run("", "a1").Served() }, "unsafe service-outage: stays", "until the node is back"},
		"an operator's pod":         {func(w *world) { w.run("Cluster", "a1").Served() }, "unsafe service-outage: stays", "pods of a Cluster"},
		"Recreate": {func(w *world) {
			w.run("Deployment", "a1").Served().Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}, "unsafe service-outage: moves", "allows no extra pod"},
		"a volume for one node": {func(w *world) {
			w.claim(corev1.PersistentVolumeSpec{})
			w.run("Deployment", "a1").Served()
		}, "unsafe service-outage: moves", "only one node may mount"},
		"a local volume": {func(w *world) {
			w.claim(corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}})
			w.run("StatefulSet", "a1").Served()
		}, "unsafe service-outage: stays", "has data on this node"},
		"a template that names the node": {func(w *world) {
			w.run("Deployment", "a1").Served().ReplicaSet.Spec.Template.Spec.NodeName = "a1"
		}, "unsafe service-outage: stays", "names its node"},
		"the other replica is not ready": {func(w *world) {
			db := w.run("StatefulSet", "a1", "b1")
			db.Pods[1].Status.Conditions = nil
			db.Served()
		}, "later service-outage: moves", ""},
		"all other nodes are cordoned": {func(w *world) {
			w.others(func(n *corev1.Node) { n.Spec.Unschedulable = true })
			w.run("Deployment", "a1").Served()
		}, "later service-outage: stays", "no other node is ready"},
		"a node set to replace after": {func(w *world) {
			w.nodes["a1"].Annotations[api.SettingsAnnotation] = `{"replace": "after"}`
			w.run("Deployment", "a1").Served()
		}, "unsafe service-outage: moves", "evict nothing"},
		"a node set to release nothing": {func(w *world) {
			w.nodes["a1"].Annotations[api.SettingsAnnotation] = `{"release": "never"}`
			w.run("Deployment", "a1").Served()
		}, "unsafe service-outage: stays", "deletes no pod"},
		"an outage that is accepted": {func(w *world) {
			w.pod.Annotations[api.IgnoreAnnotation] = "service-outage"
			w.run("StatefulSet", "a1").Served()
		}, "safe: moves", "Accepted:[service-outage]"},
		"the only API server": {func(w *world) {
			w.pod.Labels["component"], w.pod.Annotations[podspec.ConfigMirror] = "kube-apiserver", "hash"
			w.run("Node", "a1")
			w.APIServer("192.0.2.1")
		}, "unsafe service-outage: stays", "only API server"},
		"one that is no pod": {func(w *world) {
			w.nodes["a1"].Status.Addresses = []corev1.NodeAddress{{Address: "192.0.2.1"}}
			w.APIServer("192.0.2.1")
		}, "unsafe service-outage:", "only API server"},
		"one that the Node accepts": {func(w *world) {
			w.nodes["a1"].Status.Addresses, w.nodes["a1"].Annotations[api.IgnoreAnnotation] = []corev1.NodeAddress{{Address: "192.0.2.1"}}, "service-outage"
			w.APIServer("192.0.2.1")
		}, "safe:", ""},
		"the other replica's node is shutting down": {func(w *world) {
			w.shutDown("b1")
			w.run("StatefulSet", "a1", "b1").Served()
		}, "later service-outage: moves", ""},
	})
}

func TestAReplacementHasToBeReadyWithinTheWait(t *testing.T) {
	w := newWorld()
	pod, now := w.run("Deployment", "a1").Served().Pods[0], time.Now()
	pod.Status.StartTime, pod.Status.Conditions[0].LastTransitionTime = &metav1.Time{Time: now}, metav1.NewTime(now.Add(100*time.Second))
	verdict := w.verdict(t)
	assert.Equal(t, "safe: moves", summary(verdict))
	assert.Equal(t, api.Seconds(103), verdict.Seconds)

	w.nodes["a1"].Annotations[api.SettingsAnnotation] = `{"rebootTimeout": "0s"}`
	verdict = w.verdict(t)
	require.Equal(t, "unsafe service-outage: moves", summary(verdict))
	assert.Contains(t, verdict.Findings[0].Message, "needs about 100s to turn ready, and the node can wait only 74s")

	_, w.nodes["a1"].Annotations[api.SettingsAnnotation], _ = strings.Cut(verdict.Findings[0].Remedy, "\n")
	assert.Equal(t, "safe: moves", summary(w.verdict(t)), "the remedy mends it")
}

func TestWhichDisruptionBudgetBlocks(t *testing.T) {
	scratch := func(w *world) {
		w.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	runAll(t, map[string]scenario{
		"it allows one":       {func(w *world) { w.run("StatefulSet", "a1", "a2", "b1").Budgeted(1, 0) }, "safe: moves", ""},
		"two pods take turns": {func(w *world) { w.run("Deployment", "a1", "a1", "b1").Budgeted(1, 0) }, "safe: moves moves", ""},
		"a member is down":    {func(w *world) { w.run("StatefulSet", "a1", "a2", "b1").Budgeted(0, 1) }, "later disruption-budget-exhausted: moves", "2 of its 3 pods are healthy"},
		"it never allows":     {func(w *world) { w.run("Deployment", "a1", "b1").Budgeted(0, 0) }, "unsafe disruption-budget-exhausted: moves", "allows no disruption"},
		"one replica under minAvailable: 1": {func(w *world) {
			w.run("Deployment", "a1").Served().Budgeted(0, 0).Budget.Spec.MinAvailable = new(intstr.FromInt32(1))
		}, "safe: moves", ""},
		"one that may not run twice": {func(w *world) {
			w.run("StatefulSet", "a1").Budgeted(0, 0).Budget.Spec.MinAvailable = new(intstr.FromInt32(1))
		}, "unsafe disruption-budget-exhausted: moves", "allows no disruption"},
		"it is another node's":  {func(w *world) { w.run("Deployment", "b1").Budgeted(0, 0) }, "safe:", ""},
		"the pod is not ready":  {func(w *world) { w.run("StatefulSet", "a1", "b1").Budgeted(0, 1).Pods[0].Status.Conditions = nil }, "safe: moves", ""},
		"two pods have to stay": {func(w *world) { scratch(w); w.run("StatefulSet", "a1", "a1", "b1").Budgeted(1, 0) }, "unsafe disruption-budget-exhausted: stays stays", "take 2 down"},
		"one stays and one moves": {func(w *world) {
			w.run("StatefulSet", "a1", "a1", "b1").Budgeted(1, 0).Pods[0].OwnerReferences = nil
		}, "unsafe disruption-budget-exhausted: stays moves", "take 2 down"},
		"a member is about to stop": {func(w *world) {
			w.shutDown("b1")
			w.run("StatefulSet", "a1", "a2", "b1").Budgeted(1, 0)
		}, "later disruption-budget-exhausted: moves", "node b1 is shutting down"},
		"this node is the one that stops": {func(w *world) {
			w.shutDown("a1")
			w.run("StatefulSet", "a1", "a2", "b1").Budgeted(1, 0)
		}, "safe shutting-down: moves", ""},
		"two budgets select a pod": {func(w *world) {
			w.run("StatefulSet", "a1", "b1").Budgeted(1, 0)
			w.Add(&policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "every"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			})
		}, "unsafe disruption-budget-exhausted: moves", "app and every both select it"},
		"only the first pod accepts it": {func(w *world) {
			w.run("Deployment", "a1", "a1").Budgeted(0, 0).Pods[0].Annotations[api.IgnoreAnnotation] = graph.ExhaustedFinding
		}, "unsafe disruption-budget-exhausted: moves moves", ""},
	})
}

func TestWhoIsLostOrKilled(t *testing.T) {
	job := func(spec batchv1.JobSpec, failed int32) func(*world) {
		return func(w *world) {
			job := w.run("Job", "a1").Job
			job.Spec, job.Status.Failed = spec, failed
		}
	}
	onDisruption := func(action batchv1.PodFailurePolicyAction) *batchv1.PodFailurePolicy {
		return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}}}}}
	}
	runAll(t, map[string]scenario{
		"a Job with retries":           {job(batchv1.JobSpec{BackoffLimit: new(int32(6))}, 5), "safe: moves", "starts the work again"},
		"a Job that has used them":     {job(batchv1.JobSpec{BackoffLimit: new(int32(6))}, 6), "later pod-lost: lost", "no retry left"},
		"a Job without any":            {job(batchv1.JobSpec{BackoffLimit: new(int32(0))}, 0), "later pod-lost: lost", ""},
		"an index without any":         {job(batchv1.JobSpec{BackoffLimitPerIndex: new(int32(0))}, 0), "later pod-lost: lost", ""},
		"a Job that does not count it": {job(batchv1.JobSpec{BackoffLimit: new(int32(0)), PodFailurePolicy: onDisruption("Ignore")}, 0), "safe: moves", ""},
		"a Job that fails for it":      {job(batchv1.JobSpec{PodFailurePolicy: onDisruption("FailJob")}, 0), "later pod-lost: lost", ""},
		"a pod that never restarts":    {func(w *world) { w.run("", "a1").Pods[0].Spec.RestartPolicy = "Never" }, "later pod-lost: lost", ""},
		"a step of a workflow":         {func(w *world) { w.run("Workflow", "a1").Pods[0].Spec.RestartPolicy = "Never" }, "later pod-lost: lost", ""},
		"a container that always restarts": {func(w *world) {
			w.pod.Spec.RestartPolicy, w.pod.Spec.Containers[0].RestartPolicy = "Never", new(corev1.ContainerRestartPolicyAlways)
			w.run("", "a1")
		}, "safe: stays", ""},
		"one that never does": {func(w *world) {
			w.pod.Spec.Containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyNever)
			w.run("", "a1")
		}, "later pod-lost: lost", "restartPolicy is Never"},
		"a mount pod": {func(w *world) {
			w.pod.Labels["app.kubernetes.io/name"], w.pod.Spec.RestartPolicy = "juicefs-mount", "Never"
			w.run("", "a1")
		}, "safe: stays", "makes it again"},
		"a Job under a closed budget": {func(w *world) { w.run("Job", "a1").Budgeted(0, 0) }, "later disruption-budget-exhausted: moves", ""},
		"a pod that has finished":     {func(w *world) { w.run("Job", "a1").Pods[0].Status.Phase = corev1.PodSucceeded }, "safe:", ""},
		"a container that is killed": {func(w *world) {
			w.pod.Annotations[api.ExitAfterPrefix+"main"] = "40s"
			w.run("Deployment", "a1")
		}, "unsafe killed-at-deadline: moves", "[main]"},
		"one that the agent saw killed": {func(w *world) {
			clear(w.pod.Annotations)
			w.nodes["a1"].Annotations[api.DurationsAnnotation] = `{"default/ReplicaSet/app/main": [{"killed": true}]}`
			w.run("Deployment", "a1")
		}, "unsafe killed-at-deadline: moves", "never exits"},
	})
}

func TestWhoAsksNotToBeDisrupted(t *testing.T) {
	marked := func(kind, key, value string) func(*world) {
		return func(w *world) {
			w.pod.Annotations[key], w.pod.Labels[key] = value, value
			w.run(kind, "a1").Pods[0].Status.StartTime = new(metav1.NewTime(time.Now().Add(-time.Hour)))
		}
	}
	const drain = "cluster.x-k8s.io/drain"
	runAll(t, map[string]scenario{
		"a server":                 {marked("Deployment", podspec.DoNotDisrupt, "true"), "unsafe do-not-disrupt: moves", "will not end by itself"},
		"a Job":                    {marked("Job", podspec.DoNotDisrupt, "true"), "later do-not-disrupt: moves", "waits for it"},
		"for a time":               {marked("Deployment", podspec.DoNotDisrupt, "2h"), "later do-not-disrupt: moves", ""},
		"for a time that is over":  {marked("Deployment", podspec.DoNotDisrupt, "30m"), "safe: moves", ""},
		"the cluster autoscaler's": {marked("Deployment", podspec.SafeToEvict, "false"), "unsafe do-not-disrupt: moves", ""},
		"the same on a DaemonSet":  {marked("DaemonSet", podspec.SafeToEvict, "false"), "safe: stays", ""},
		"Cluster API's wait":       {marked("Job", drain, "wait-completed"), "later do-not-disrupt: moves", ""},
		"Cluster API's skip":       {marked("Deployment", drain, "skip"), "safe: stays", "skip"},
	})
}

func TestTheWorstNodeComesFirst(t *testing.T) {
	w := newWorld()
	w.run("StatefulSet", "b2").Served()
	w.nodes["b1"].Annotations = nil
	doc, err := run(t, w.Serve(t), check.Query{})
	require.NoError(t, err)
	var names []string
	for _, n := range doc.Nodes {
		names = append(names, n.Name)
	}
	assert.Equal(t, []string{"b2", "b1", "a1", "a2"}, names)
}

func TestACheckThatCannotReadSomethingCannotTell(t *testing.T) {
	w := newWorld()
	w.claim(corev1.PersistentVolumeSpec{})
	w.run("Deployment", "a1").Served()
	w.run("Job", "a1")
	server := w.Serve(t)
	for resource := range strings.FieldsSeq("nodes leases pods services endpointslices poddisruptionbudgets replicasets deployments jobs persistentvolumeclaims persistentvolumes") {
		server.Forbids = func(asked, _ string) bool { return asked == resource }
		for _, q := range []check.Query{{}, {Names: []string{"a1"}}} {
			_, err := run(t, server, q)
			assert.ErrorContains(t, err, " "+resource)
		}
	}
	server.Forbids = func(resource, namespace string) bool { return resource == "deployments" && namespace == "" }
	_, err := run(t, server, check.Query{})
	assert.NoError(t, err, "what cannot be listed is asked for by name")
}

func TestTheClusterIsJudgedAsItIs(t *testing.T) {
	one := func(change func(*world)) func(*world) {
		return func(w *world) {
			w.run("Deployment", "a1").Served()
			change(w)
		}
	}
	says := func(sign string) func(*world) {
		return one(func(w *world) { w.nodes["a1"].Annotations[api.AgentAnnotation] = sign })
	}
	const without, alone = "unsafe service-outage not-enforcing: stays", "unsafe service-outage not-enforcing: moves"
	scenarios := map[string]scenario{
		"it was never installed": {one(func(w *world) { w.nodes["a1"].Annotations = nil }), without, "no winddown agent enforces"},
		"it was removed":         {one(func(w *world) { delete(w.nodes["a1"].Annotations, api.AgentAnnotation) }), without, "no winddown agent enforces"},
		"it died long ago":       {says(`{"until": "2020-01-01T00:00:00Z"}`), without, "no longer reports"},
		"it stands aside":        {says(`{"until": "2100-01-01T00:00:00Z", "whyNot": "the kubelet keeps it"}`), without, "the kubelet keeps it"},
		"the controller ended":   {one(func(w *world) { w.lease.Spec.HolderIdentity = nil }), alone, "no winddown controller runs"},
		"the controller died":    {one(func(w *world) { w.lease.Spec.RenewTime.Time = time.Now().Add(-time.Hour) }), alone, "no controller has said"},
	}
	runAll(t, scenarios)
	for name, s := range scenarios {
		w := newWorld()
		s.prepare(w)
		doc, err := run(t, w.Serve(t), check.Query{Names: []string{"a1"}, AsInstalled: true})
		require.NoError(t, err)
		assert.Equal(t, "safe: moves", summary(doc.Nodes[0]), name)
	}
}

func TestABadAnnotationSpoilsOnlyItsOwnNode(t *testing.T) {
	for _, key := range []string{api.SettingsAnnotation, api.DurationsAnnotation} {
		w := newWorld()
		w.nodes["b1"].Annotations[key] = "{"
		doc, err := run(t, w.Serve(t), check.Query{})
		require.NoError(t, err)
		assert.Equal(t, []string{"unsafe unreadable-node:", "safe:"}, []string{summary(doc.Nodes[0]), summary(doc.Nodes[1])})
		assert.Contains(t, doc.Nodes[0].Findings[0].Message, "annotation "+key+" of node b1")
	}
}
