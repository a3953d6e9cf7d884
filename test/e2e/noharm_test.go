//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestTheDefaultsDoNoHarm(t *testing.T) {
	shareACluster(t, []scenario{
		{"local data outlives a reboot under load", testLocalData},
		{"harm is reported", testHarmIsReported},
	})
}

func TestSlowDefaultsDoNoHarmWhereAPodCannotMove(t *testing.T) {
	shareACluster(t, []scenario{
		{"a working pod is not traded for a broken one", testABrokenReplacement},
		{"a webhook that hangs costs no request", testAHungWebhook},
		{"a failed eviction is no plain delete", testAFailingWebhook},
		{"a node that cannot evict behind the fence is drained before it", testEvictingEarly},
	})
}

// A scenario leaves its cluster empty and whole.
type scenario struct {
	name string
	run  func(t *testing.T, c cluster, worker node)
}

func shareACluster(t *testing.T, scenarios []scenario) {
	c := startCluster(t, 1, rig.Options{})
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) { s.run(t, c, c.workers[0]) })
	}
}

// reboot is a plain one, and returns the time before it once the node is off.
func (n node) reboot() time.Time {
	n.awaitMetric("inhibitor_held 1")
	t0 := n.begin("systemctl", "reboot")
	n.WaitOff()
	return t0
}

func (n node) bootAgain() {
	n.Boot()
	n.awaitUncordoned()
}

// harm returns the IDs in the last report, read as a script would.
func (n node) harm() (ids []string) {
	type harm struct{ ID string }
	doc := decode[struct {
		Data struct{ Shutdown struct{ Harm []harm } }
	}](n.t, n.Read(reportFile))
	for _, h := range doc.Data.Shutdown.Harm {
		ids = append(ids, h.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (a app) mounting(path string, source corev1.VolumeSource) app {
	a.pod.Spec.Volumes = append(a.pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	c := &a.pod.Spec.Containers[0]
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: path})
	return a
}

var emptyDir = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}

func testLocalData(t *testing.T, c cluster, worker node) {
	keeper := func(name string, source corev1.VolumeSource) app {
		a := newApp(name, worker).mounting("/data", source)
		a.unserved = true
		return a
	}
	keepers := []app{keeper("notes", emptyDir), keeper("pinned", emptyDir), keeper("files", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/files"}})}
	keepers[1].pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: worker.Name}
	scratch := newApp("scratch", worker).mounting("/tmp", emptyDir)
	apps := append(keepers, scratch) //nolint:gocritic // keepers is not appended to again
	c.deploy(apps...)
	fileOf := func(pod corev1.Pod) string {
		if v := pod.Spec.Volumes[1]; v.HostPath != nil {
			return v.HostPath.Path + "/file"
		}
		return fmt.Sprintf("/var/lib/kubelet/pods/%s/volumes/kubernetes.io~empty-dir/data/file", pod.UID)
	}
	for _, a := range keepers {
		worker.Write(fileOf(c.Pods(a.pod)[0]), "precious")
	}
	traffic := clients{"only scratch": c.ThroughKubeProxy("scratch"), "only scratch, behind an ingress": c.ThroughIngress("scratch")}
	traffic.awaitSteady()
	assert.Equal(t, map[string]string{"notes": "stays", "pinned": "stays", "files": "stays", "scratch": "moves"}, outcomes(c.check(worker)))

	t0 := worker.reboot()
	worker.bootAgain()
	traffic.stop(c, apps...)
	traffic.verifyNoneFailed(t, t0)
	for _, a := range keepers {
		pod := c.readyReplicas(a.pod)[0]
		assert.Equal(t, "precious", c.nodeOf(&pod).Read(fileOf(pod)), a.pod.Name)
	}
	assert.Empty(t, worker.harm())
	c.remove(apps...)
}

// The image's registry is a closed port on each node's loopback.
func testABrokenReplacement(t *testing.T, c cluster, worker node) {
	const image = "127.0.0.1:1/rare:1"
	provide := func(n node) { n.Run("ctr", "-n", "k8s.io", "images", "tag", "--force", actors.Image, image) }
	provide(worker)
	rare := newApp("rare", worker)
	rare.pod.Spec.Containers[0].Image, rare.pod.Spec.Containers[0].ImagePullPolicy = image, corev1.PullIfNotPresent
	c.deploy(rare)
	original, before := c.Pods(rare.pod)[0], worker.Object()
	traffic := clients{"kube-proxy": c.ThroughKubeProxy("rare"), "an ingress": c.ThroughIngress("rare")}
	traffic.awaitSteady()

	t0 := time.Now()
	_, stderr, code := worker.Try("winddown", "reboot", "--timeout=20s")
	if !assert.Equal(t, 1, code, stderr) {
		worker.WaitOff()
		worker.bootAgain()
		c.remove(rare)
		return
	}
	assert.Regexp(t, "ImagePull", stderr)
	c.Until("nothing is left of the reboot", func() bool {
		pods, now := c.Pods(rare.pod), worker.Object()
		delete(now.Annotations, api.CheckAnnotation) // a scrape has the agent ask
		delete(before.Annotations, api.CheckAnnotation)
		return len(pods) == 1 && assert.ObjectsAreEqual(original.Labels, pods[0].Labels) && len(pods[0].Annotations) == len(original.Annotations) &&
			metav1.GetControllerOf(&pods[0]) != nil && assert.ObjectsAreEqual(before.Spec, now.Spec) && assert.ObjectsAreEqual(before.Labels, now.Labels) &&
			len(now.Annotations) == len(before.Annotations)
	})
	assert.Equal(t, original.UID, c.Pods(rare.pod)[0].UID)
	assert.Empty(t, worker.Log(original.Name).Since(t0).Only(actors.Hook, actors.Term))

	// This time one pull fails, and the API server is away for a while.
	told := make(chan error)
	go func() { told <- c.takeDown(worker, inTurn) }()
	c.Until("a pull has failed", func() bool {
		return slices.ContainsFunc(c.Pods(rare.pod), func(p corev1.Pod) bool { return strings.Contains(p.Status.String(), "ImagePull") })
	})
	c.Run("systemctl", "stop", "kube-apiserver")
	provide(c.node)
	time.Sleep(5 * time.Second)
	c.Run("systemctl", "start", "kube-apiserver")
	assert.NoError(t, <-told)
	worker.WaitOff()
	traffic.stop(c, rare)
	traffic.verifyNoneFailed(t, t0)
	worker.bootAgain()
	c.remove(rare)
}

// hookEvictions has the API server ask a port of its own loopback about each eviction.
func (c cluster) hookEvictions(t *testing.T, port int, onFailure admissionv1.FailurePolicyType) (remove func()) {
	hooks := c.API.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := hooks.Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "other.winddown.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
		FailurePolicy: &onFailure, TimeoutSeconds: new(int32(4)), ClientConfig: admissionv1.WebhookClientConfig{URL: new(fmt.Sprint("https://127.0.0.1:", port))},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
		}},
	}}}, metav1.CreateOptions{})
	require.NoError(t, err)
	return func() { require.NoError(t, hooks.Delete(t.Context(), "other", metav1.DeleteOptions{})) }
}

func testAHungWebhook(t *testing.T, c cluster, worker node) {
	c.Listen("127.0.0.1:9444") // it accepts nothing, so each review times out
	defer c.hookEvictions(t, 9444, admissionv1.Ignore)()
	spread := newApp("spread", worker, c.node)
	c.deploy(spread)
	traffic := clients{"kube-proxy": c.ThroughKubeProxy("spread"), "an ingress": c.ThroughIngress("spread")}
	traffic.awaitSteady()

	t0 := worker.reboot()
	assert.Equal(t, "done", string(stepOf(entryOf(t, worker.lastReport(), spread.pod).Steps, "evict").Result))
	worker.bootAgain()
	traffic.stop(c, spread)
	traffic.verifyNoneFailed(t, t0)
	c.remove(spread)
}

// The pods may not run twice, so nothing but their evictions keeps their budget.
func testAFailingWebhook(t *testing.T, c cluster, worker node) {
	guarded := newApp("guarded", worker, c.node)
	guarded.strategy = "Recreate"
	c.deploy(guarded)
	c.deployBudget("guarded", guarded.pod, 1)
	residents, mend := worker.residents(), c.hookEvictions(t, 1, admissionv1.Fail)

	t0 := worker.begin("systemctl", "reboot")
	time.Sleep(15 * time.Second)
	assert.Empty(t, worker.Log(residents[0].Name).Since(t0).Only(actors.Hook, actors.Term), "it stopped without its budget's consent")
	mend()
	worker.WaitOff()
	assert.Empty(t, worker.harm())
	worker.bootAgain()
	c.remove(guarded)
}

// On k3s the agent chooses this setting by itself.
func testEvictingEarly(t *testing.T, c cluster, worker node) {
	const file = "/etc/winddown/config.yaml"
	configure := func(text, published string) {
		worker.Write(file, text)
		worker.Run("systemctl", "reload", "winddown")
		c.Until("the agent has published "+published, func() bool { return strings.Contains(worker.Object().Annotations[api.SettingsAnnotation], published) })
	}
	before := worker.Read(file)
	configure(before+"\nrelease: early\n", `"release":"early"`)
	early := newApp("early", worker)
	c.deploy(early)
	traffic, original := clients{"kube-proxy": c.ThroughKubeProxy("early"), "an ingress": c.ThroughIngress("early")}, c.Pods(early.pod)[0]
	traffic.awaitSteady()

	t0 := worker.reboot()
	traffic.stop(c, early)
	traffic.verifyNoneFailed(t, t0)
	assert.True(t, worker.Log(original.Name).Has("app", actors.Exit))
	assert.Empty(t, worker.lastReport().Pods, "the pod had gone before the fence")
	worker.bootAgain()
	worker.awaitMetric("inhibitor_held 1")
	configure(before, `"release":"auto"`)
	c.remove(early)
}

func testHarmIsReported(t *testing.T, c cluster, worker node) {
	lonely, strict := newApp("lonely", worker), newApp("strict", worker, c.node)
	lonely.strategy, strict.strategy = "Recreate", "Recreate"
	c.deploy(lonely, strict)
	c.deployStrictBudget(strict.pod)
	step := jobPod("step", corev1.RestartPolicyNever) // as a workflow engine makes them
	step.Spec.NodeName = worker.Name
	c.Deploy("Pod", step)
	c.awaitReplicas(step, 1)

	worker.reboot()
	worker.bootAgain()
	assert.Equal(t, []string{"disruption-budget-broken", "pod-lost", "service-outage"}, worker.harm())
	assert.Regexp(t, worker.Name+` .*disruption-budget-broken`, c.onWorkstation("report", "-A"))
	lines := strings.Split(strings.TrimSpace(worker.Run("winddown", "report")), "\n")
	assert.Contains(t, lines[len(lines)-1], "service-outage")
	assert.Contains(t, c.Run(kubectl("get", "events", "--field-selector=reason=ShutdownCausedHarm,type=Warning")...), worker.Name)
	status, metrics := worker.get("/metrics")
	assert.Equal(t, http.StatusOK, status)
	assert.True(t, strings.Contains(metrics, `winddown_last_shutdown_harm{id="service-outage"} 1`), "the metrics have the outage") //nolint:testifylint // they are too long to print
	c.Until("the step has ended", func() bool { return c.Pods(step)[0].Status.Phase != corev1.PodRunning })
	assert.Equal(t, corev1.PodFailed, c.Pods(step)[0].Status.Phase, "its work was interrupted")
}
