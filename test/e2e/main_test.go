//go:build e2e

// Package e2e tests the real binary on real nodes, one at a time. It judges by
// what the containers logged. No test here skips: what is missing is a failure.
// Those named TestSlow belong to "make e2e-slow", and the others to "make e2e".
package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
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
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

var tools *rig.Tools

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "winddown-e2e")
	if err == nil {
		tools, err = rig.Prepare(dir)
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// node adds winddown's side of things to a test node.
type node struct {
	*rig.Node
	t testing.TB
}

func start(tb testing.TB, options rig.Options) node { return node{rig.Start(tb, tools, options), tb} }

func decode[T any](tb testing.TB, text string) (v T) {
	tb.Helper()
	require.NoError(tb, json.Unmarshal([]byte(text), &v), text)
	return v
}

func encode(tb testing.TB, pod *corev1.Pod) string {
	data, err := json.Marshal(pod)
	require.NoError(tb, err)
	return string(data)
}

// get asks the agent. The status is 0 if it does not answer.
func (n node) get(url string) (status int, body string) {
	if strings.HasPrefix(url, "/") {
		url = "http://127.0.0.1:9775" + url
	}
	resp, err := (&http.Client{Transport: &http.Transport{DialContext: n.Dialer(), DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

func (n node) awaitMetric(line string) {
	n.t.Helper()
	n.Until("the metrics have "+line, func() bool {
		_, metrics := n.get("/metrics")
		return strings.Contains(metrics, "\nwinddown_"+line+"\n")
	})
}

// awaitKnown returns when the pods run, and the agent has seen them ready.
func (n node) awaitKnown(pods ...*corev1.Pod) {
	n.t.Helper()
	n.AwaitRunning(time.Time{}, pods...)
	n.awaitMetric("api_server_up 1")
	for _, pod := range pods {
		n.Until("the agent has cached "+pod.Name, func() bool {
			cache := n.Read("/var/lib/winddown/pods.json")
			return slices.ContainsFunc(n.Pods(pod), func(p corev1.Pod) bool {
				return len(p.Status.ContainerStatuses) > 0 && p.Status.ContainerStatuses[0].Ready && strings.Contains(cache, p.Status.ContainerStatuses[0].ContainerID)
			})
		})
	}
}

func (n node) awaitLog(pod *corev1.Pod, container, what string) {
	n.t.Helper()
	n.Until(pod.Name+"/"+container+" logs "+what, func() bool { return n.Log(pod.Name).Has(container, what) })
}

func (n node) mainPID(unit string) string {
	return strings.TrimSpace(n.Run("systemctl", "show", "--value", "--property=MainPID", unit))
}

// begin runs a command that may be cut short by the shutdown that it starts, and
// returns the time before it.
func (n node) begin(command ...string) time.Time {
	t0 := time.Now()
	n.Try(command...)
	return t0
}

func (n node) powerOff() time.Time {
	n.t.Helper()
	t0 := n.begin("systemctl", "poweroff")
	n.WaitOff()
	return t0
}

var bypassLogind = []string{"systemctl", "start", "--no-block", "--job-mode=replace-irreversibly", "poweroff.target"}

const reportFile = "/var/lib/winddown/report.json"

// lastReport reads the report off the disk, as the node may be off.
func (n node) lastReport() api.Document {
	n.t.Helper()
	return decode[struct{ Data api.Document }](n.t, n.Read(reportFile)).Data
}

// webPod serves, and exits the moment it is signalled.
func webPod(name string) *corev1.Pod {
	return actors.Pod(name, 30, actors.Sidecar("logs", "200ms"), actors.Sidecar("proxy", "200ms"), actors.Main("app", "0s").Serving("tcp").ExecHook("200ms"))
}

func simplePod(name string) *corev1.Pod {
	return actors.Pod(name, 30, actors.Main("app", "200ms").ExecHook("0s"))
}

// jobPod exits 0 on its signal, with its work undone.
func jobPod(name string, policy corev1.RestartPolicy) *corev1.Pod {
	pod := actors.Pod(name, 30, actors.Main("app", "0s"))
	pod.Spec.RestartPolicy = policy
	return pod
}

// verifyRerun waits until an interrupted Job runs again, which one that counted
// as succeeded would not.
func (n node) verifyRerun(tb testing.TB, since time.Time, pod *corev1.Pod) {
	tb.Helper()
	n.AwaitRunning(since, pod)
	job, err := n.API.BatchV1().Jobs("default").Get(tb.Context(), pod.Name, metav1.GetOptions{})
	require.NoError(tb, err)
	assert.Zero(tb, job.Status.Succeeded)
	for _, p := range n.Pods(pod) {
		assert.NotEqual(tb, corev1.PodSucceeded, p.Status.Phase)
	}
}

// setUnschedulable cordons or uncordons the node as an administrator would.
func (n node) setUnschedulable(to bool) {
	patch := fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, to)
	_, err := n.API.CoreV1().Nodes().Patch(n.t.Context(), n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(n.t, err)
}

func (n node) awaitUncordoned() {
	n.t.Helper()
	n.Until("the node is restored", func() bool {
		object := n.Object()
		return object.Name != "" && !object.Spec.Unschedulable && object.Annotations["winddown.dev/cordoned"] == "" && object.Annotations["winddown.dev/receipt"] == ""
	})
}

// mountHost gives the first container the node's programs, and more of its paths
// by where they go.
func mountHost(spec *corev1.PodSpec, more map[string]string) {
	paths := map[string]string{"/usr": "/usr", "/lib": "/lib", "/lib64": "/lib64"}
	maps.Copy(paths, more)
	for at, path := range paths {
		name := fmt.Sprint("host-", len(spec.Volumes))
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
		spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: at, ReadOnly: true})
	}
}
