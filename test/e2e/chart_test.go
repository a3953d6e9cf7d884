//go:build e2e

package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// fleet is a cluster that runs the chart: one test node, or kind's three.
type fleet struct {
	t *testing.T
	// The first node has an administrator's credentials, and the last takes workloads.
	nodes  []node
	values []string
}

func (f fleet) admin() node  { return f.nodes[0] }
func (f fleet) worker() node { return f.nodes[len(f.nodes)-1] }

func newFleet(t *testing.T, nodes []*rig.Node, values ...string) fleet {
	dist := t.TempDir()
	output, err := exec.Command("make", "-C", "../..", "image", "IMAGE=winddown.test/winddown:1", "ARCHS="+runtime.GOARCH, "DIST="+dist).CombinedOutput()
	require.NoError(t, err, "%s", output)
	f := fleet{t: t, values: append(values, "image.repository=winddown.test/winddown", "image.tag=1", "agent.settings.expose=true", "agent.maxUnavailable=3", "agent.settings.signalPath="+rig.SignalPath())}
	for _, n := range nodes {
		f.nodes = append(f.nodes, node{n, t})
		require.NoError(t, os.CopyFS(n.Path("/var/tmp/dist"), os.DirFS(dist)))
		n.Run("ctr", "-n", "k8s.io", "images", "import", "/var/tmp/dist/winddown-image.tar")
	}
	require.NoError(t, os.CopyFS(f.admin().Path("/var/tmp/chart"), os.DirFS("../../deploy/chart")))
	return f
}

// install installs or upgrades the chart, and returns when every agent is new and ready.
func (f fleet) install(values ...string) {
	f.t.Helper()
	f.admin().Run("helm", "--kubeconfig=/etc/kubernetes/admin.conf", "--namespace=kube-system", "upgrade", "--install", "winddown", "/var/tmp/chart",
		"--set", strings.Join(slices.Concat(f.values, values), ","))
	f.admin().Run(kubectl("--namespace=kube-system", "rollout", "status", "daemonset/winddown")...)
	for _, n := range f.nodes {
		if slices.Contains(values, "mode=enforce") {
			n.awaitMetric("inhibitor_limit_seconds 430")
			n.awaitMetric("api_server_up 1")
		}
	}
}

func (n node) podsHere(namespace, selector string) []corev1.Pod {
	list, err := n.API.CoreV1().Pods(namespace).List(n.t.Context(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "spec.nodeName=" + n.Name})
	require.NoError(n.t, err)
	return list.Items
}

func (n node) agentPod() corev1.Pod {
	pods := n.podsHere("kube-system", "app=winddown")
	require.Len(n.t, pods, 1)
	return pods[0]
}

func (n node) agentContainer() string {
	return strings.TrimPrefix(n.agentPod().Status.ContainerStatuses[0].ContainerID, "containerd://")
}

// inAgent returns a command that runs winddown in the agent's pod, and not by way
// of the kubelet.
func (n node) inAgent(args ...string) []string {
	return append([]string{"ctr", "-n", "k8s.io", "tasks", "exec", "--exec-id=" + rand.Text(), n.agentContainer(), "winddown"}, args...)
}

// deployHere runs pod on n, and on no other node.
func (n node) deployHere(kind string, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: n.Name}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists}}
	n.AwaitRunning(time.Time{}, n.Deploy(kind, pod))
	return pod
}

func (n node) kubeletIsPaused() bool {
	return strings.Contains(n.Run("cat", "/proc/"+n.mainPID("kubelet")+"/status"), "T (stopped)")
}

// testChart has the scenarios that suit any cluster. It leaves the agents enforcing.
func (f fleet) testChart() {
	var residents []*corev1.Pod
	f.install()
	for i, n := range f.nodes {
		residents = append(residents, n.deployHere("Deployment", webPod(fmt.Sprint("resident", i))))
	}
	f.t.Run("each agent reports its own node's addresses", f.agentsReportTheirOwnAddresses)

	t0 := time.Now()
	f.install("mode=enforce")
	f.install("mode=enforce", "agent.podAnnotations.again=yes")
	f.t.Run("a rollout stops no other pod", func(t *testing.T) {
		for i, n := range f.nodes {
			assert.Equal(t, "yes", n.agentPod().Annotations["again"])
			assert.Empty(t, n.Log(residents[i].Name).Since(t0))
			assert.Empty(t, n.Read(reportFile))
		}
	})
	f.t.Run("an agent's token cannot touch another node", f.tokensAreConfined)
	f.t.Run("the controller comes with the agents that enforce", func(t *testing.T) {
		n := f.worker()
		n.Until("the controller gives its verdict", func() bool {
			status, _ := n.get("/v1/check")
			return status == http.StatusOK || status == http.StatusConflict
		})
		assert.Contains(t, f.admin().stageOf(n), "Idle")
	})
	f.t.Run("an agent evicts with its kubelet's credentials", f.agentsEvict)
	f.t.Run("an agent that is killed in stop --all leaves no kubelet paused", f.aKilledAgentLeavesNoFence)
}

func (f fleet) agentsReportTheirOwnAddresses(t *testing.T) {
	for _, n := range f.nodes {
		var want, got []string
		n.Until("the agent of "+n.Name+" lists what the API server has there", func() bool {
			want, got = nil, nil
			for _, pod := range n.podsHere("", "") {
				if podspec.IsReady(&pod) {
					want = append(want, pod.Name+" "+pod.Status.PodIP)
				}
			}
			if status, body := n.get("http://" + n.agentPod().Status.PodIP + ":9775/v1/addresses"); status == http.StatusOK {
				for _, a := range decode[probes.Addresses](t, body).Ready {
					got = append(got, a.Pod+" "+a.IP)
				}
			}
			return slices.Equal(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
		})
		assert.GreaterOrEqual(t, len(got), 2)
		t.Log(n.Name, got)
	}
}

func (f fleet) tokensAreConfined(t *testing.T) {
	admin, own, other := f.admin(), f.worker(), f.admin().Name
	if len(f.nodes) == 1 {
		other = "elsewhere"
		pod := simplePod(other)
		pod.Spec.NodeName = other
		_, err := admin.API.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: other}}, metav1.CreateOptions{})
		require.NoError(t, err)
		admin.Deploy("Pod", pod)
		admin.Run("sh", "-c", `echo '{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "elsewhere"}}' | `+
			strings.Join(kubectl("--namespace=kube-node-lease", "create", "-f", "-"), " "))
	}
	token := own.Run("sh", "-c", "cat /var/lib/kubelet/pods/"+string(own.agentPod().UID)+"/volumes/*projected/*/token")
	api := admin.APIAs(token).CoreV1().RESTClient()
	patch := func(path, body string) error {
		return api.Patch(types.MergePatchType).AbsPath(path).Param("dryRun", "All").Body([]byte(body)).Do(t.Context()).Error()
	}
	podOn := func(name string) string {
		return "/api/v1/namespaces/default/pods/" + admin.Run(kubectl("get", "pods", "--field-selector=spec.nodeName="+name, "-o", "jsonpath={.items[0].metadata.name}")...)
	}
	writes := func(name string) []error {
		return []error{
			api.Delete().AbsPath(podOn(name)).Param("dryRun", "All").Param("gracePeriodSeconds", "0").Do(t.Context()).Error(),
			patch(podOn(name)+"/status", `{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`),
			patch("/api/v1/nodes/"+name, `{"spec": {"unschedulable": true}, "metadata": {"annotations": {"winddown.dev/cordoned": "now"}}}`),
			patch("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+name, `{"spec": {"renewTime": null}}`),
		}
	}
	assert.NoError(t, errors.Join(writes(own.Name)...))
	for _, err := range writes(other) {
		assert.ErrorContains(t, err, "an agent may change only its own node")
		t.Log(err)
	}
	ownNode, ownPod := "/api/v1/nodes/"+own.Name, podOn(own.Name)+"/status"
	assert.NoError(t, patch(ownNode, `{"metadata": {"annotations": {"winddown.dev/request": "{}"}}}`))
	assert.ErrorContains(t, patch(ownNode, `{"metadata": {"labels": {"winddown.dev/turn": "true"}}}`), "no metadata")
	assert.ErrorContains(t, api.Get().Resource("nodes").Do(t.Context()).Error(), "cannot list")
	assert.ErrorContains(t, patch(ownNode, `{"metadata": {"labels": {"trusted": "yes"}}}`), "no metadata")
	assert.ErrorContains(t, patch(ownNode, `{"metadata": {"annotations": {"trusted": "yes"}}}`), "no metadata")
	assert.ErrorContains(t, patch(ownNode, `{"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}}`), "may not change taints")
	assert.ErrorContains(t, patch(ownPod, `{"metadata": {"labels": {"app": "another"}}}`), "no metadata")
	assert.ErrorContains(t, patch(ownPod, `{"status": {"podIP": "10.0.0.9", "podIPs": [{"ip": "10.0.0.9"}]}}`), "addresses")
	assert.NoError(t, patch(ownPod, `{"status": {"podIP": null, "podIPs": null}}`))
	const exclude = `{"metadata": {"labels": {"` + corev1.LabelNodeExcludeBalancers + `": "winddown"}}}`
	assert.NoError(t, patch(ownNode, exclude))
	assert.ErrorContains(t, patch(ownPod, exclude), "no metadata")
	assert.ErrorContains(t, patch("/api/v1/nodes/"+other, exclude), "only its own node")
	eviction := fmt.Appendf(nil, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, filepath.Base(podOn(other)))
	assert.ErrorContains(t, api.Post().AbsPath(podOn(other), "eviction").Param("dryRun", "All").Body(eviction).Do(t.Context()).Error(), "cannot create")
	if len(f.nodes) == 1 {
		admin.Run(kubectl("delete", "node", other)...)
	}
}

func (f fleet) agentsEvict(t *testing.T) {
	n := f.worker()
	pod := n.deployHere("Pod", simplePod("evicted"))
	n.awaitKnown(pod)
	n.Run(n.inAgent("stop", "default/evicted")...)
	n.Until("the pod has gone", func() bool { return n.uidOf(pod.Name) == "" })
	assert.True(t, n.Log(pod.Name).Has("app", actors.Term))
}

func (f fleet) aKilledAgentLeavesNoFence(t *testing.T) {
	n := f.worker()
	slow := n.deployHere("Pod", actors.Pod("slow", 60, actors.Sidecar("proxy", "0s"), actors.Main("app", "3s")))
	later := n.deployHere("DaemonSet", simplePod("later"))
	n.awaitKnown(slow, later)

	t0 := time.Now()
	n.Run(append([]string{"systemd-run"}, n.inAgent("stop", "--all")...)...)
	n.awaitLog(slow, "app", actors.Term)
	require.True(t, n.kubeletIsPaused())
	n.Run("ctr", "-n", "k8s.io", "tasks", "kill", "--signal=KILL", n.agentContainer())
	n.AwaitRunning(t0, actors.Pod("slow", 60, actors.Main("app", "3s")))
	t.Log("the kubelet had restarted the pod after", time.Since(t0).Round(time.Second))
	n.awaitUncordoned()
	n.awaitMetric("shutdown_in_progress 0")
	assert.False(t, n.kubeletIsPaused())
	assert.Empty(t, n.Log(later.Name).Since(t0), "the agent that came back stopped nothing more")
	assert.Equal(t, api.Cancelled, n.lastReport().Shutdown.Outcome)
}

// useCredentialPlugin has the kubelet's kubeconfig name a script that only the node can run, as on EKS.
func (n node) useCredentialPlugin() (restore func()) {
	const kubeconfig, version = "/etc/kubernetes/kubelet.conf", `"apiVersion": "client.authentication.k8s.io/v1beta1"`
	before := n.Read(kubeconfig)
	token := regexp.MustCompile(`"token": *"[^"]*"`).FindString(before)
	require.NotEmpty(n.t, token)
	n.Write("/var/lib/plugin", "date >>/var/lib/plugin.log\necho '{"+version+`, "kind": "ExecCredential", "status": {`+token+"}}'\n")
	n.Write(kubeconfig, strings.Replace(before, token, `"exec": {`+version+`, "command": "sh", "args": ["/var/lib/plugin"]}`, 1))
	return func() { n.Write(kubeconfig, before) }
}

func TestChart(t *testing.T) {
	n := start(t, rig.Options{Bare: true, ServiceAccounts: true})
	const server = "https://" + rig.NodeIP + ":6443" // the node has no kube-proxy
	f := newFleet(t, []*rig.Node{n.Node}, "agent.settings.apiServer="+server, "controller.args={--api-server="+server+"}", "controller.replicas=1")
	f.testChart()
	t.Run("an agent evicts where the kubelet's credentials come from a plugin", func(*testing.T) {
		defer n.useCredentialPlugin()()
		f.agentsEvict(t)
		assert.NotEmpty(t, n.Read("/var/lib/plugin.log"))
	})

	f.values = slices.DeleteFunc(f.values, func(v string) bool { return strings.Contains(v, "apiServer") }) // an enforcer finds the kubelet's way
	f.install("mode=enforce")
	web := n.deployHere("Deployment", webPod("web"))
	n.awaitKnown(web)
	n.Run(n.inAgent("stop", "--all")...)
	held := time.Now()
	n.Until("the fence has outlasted its first timer", func() bool { return n.leaseRenewal().After(held.Add(21 * time.Second)) })
	require.True(t, n.kubeletIsPaused())
	n.awaitPublished()
	n.Run(n.inAgent("resume")...)
	n.AwaitRunning(held, web)
	n.awaitKnown(web)

	load := n.StartLoad(2)
	t0 := n.powerOff()
	assert.Empty(t, load.Stop())
	n.verify(t, t0, web)
	assert.Equal(t, api.Complete, n.lastReport().Shutdown.Outcome)
	app := entryOf(t, n.lastReport(), web).Containers[2]
	assert.Equal(t, rig.SignalPath() != "cri", app.SignalPath == api.Direct, app.WhyCRI)
	n.Boot()
	n.awaitUncordoned()

	t.Log("the pods carry a roll out, for a node whose sentinel file asks for it")
	n.awaitMetric("inhibitor_held 1")
	n.Run("touch", "/var/run/reboot-required")
	n.Until("the node asks for a reboot", func() bool { return strings.Contains(n.Object().Annotations[api.AgentAnnotation], "rebootRequired") })
	_, stderr, code := n.applyRoll(`{allNodes: true, ifRequired: true, accept: [service-outage, disruption-budget-exhausted, pod-lost]}`)
	require.Zero(t, code, stderr)
	n.WaitOff()
	n.Boot()
	assert.Equal(t, "1 of 1 nodes rebooted, 1 with harm.", n.awaitRoll(resource.RollComplete).Message, "the outage was accepted")
}

func TestTheManifestsAreGenerated(t *testing.T) {
	dir := t.TempDir()
	output, err := exec.Command("../../deploy/generate", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			want, _ := os.ReadFile(filepath.Join(dir, path))
			got, _ := os.ReadFile(filepath.Join("../../deploy", path))
			assert.Equal(t, string(want), string(got), `run "make manifests"`)
		}
		return err
	}))
	for folder, kind := range map[string]string{".": "DaemonSet", "enforce": "DaemonSet", "controller": "Deployment"} {
		output, err := exec.Command("kubectl", "kustomize", "../../deploy/"+folder).CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "\nkind: "+kind+"\n")
	}
}

func TestTheChartsValues(t *testing.T) {
	for values, want := range map[string]string{
		"runtime.preset=k3s":         `path: "/run/k3s/containerd"`,
		"runtime.preset=crio":        "runtimeEndpoint: unix:///run/cri/crio.sock",
		"runtime.socket=/a/b/c.sock": `path: "/a/b"`,
		"agent.settings.settle=5s":   "settle: 5s",
		"monitoring.enabled=true":    "alert: WinddownNodeUnprotected",
		"monitoring.enabled=true,monitoring.dashboard.namespace=grafana": `"uid": "winddown"`,
		"mode=enforcing":          "must be one of 'observe', 'enforce'",
		"agent.settings.setle=5s": "'setle' not allowed",
		"guard.enabled=true":      "guard.enabled needs mode=enforce or controller.enabled",
		"mode=enforce":            "kind: CustomResourceDefinition",
	} {
		output, _ := exec.Command("helm", "template", "../../deploy/chart", "--set", values).CombinedOutput() // a refusal is among the results
		assert.Contains(t, string(output), want, values)
	}
}
