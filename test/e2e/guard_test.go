//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func (n node) startGuard() {
	n.apply("guard.yaml")
	n.Run(kubectl("patch", "validatingwebhookconfiguration", "winddown-guard", "--type=json", // the node has no kube-proxy
		`--patch=[{"op": "replace", "path": "/webhooks/0/clientConfig", "value": {"url": "https://127.0.0.1:9443"}}]`)...)
	n.startController("controller", "--guard-listen=127.0.0.1:9443")
}

// awaitGuarded returns once a dry run of pod's delete is refused.
func (n node) awaitGuarded(name string) {
	n.t.Helper()
	n.Until("the guard holds "+name+" back", func() bool {
		return apierrors.IsTooManyRequests(n.API.CoreV1().Pods("default").Delete(n.t.Context(), name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	})
}

func drain(name string, flags ...string) []string {
	return kubectl(append([]string{"drain", rig.NodeName, "--delete-emptydir-data", "--pod-selector=statefulset.kubernetes.io/pod-name=" + name}, flags...)...)
}

// deployEtcd runs the example on the host's programs, with a hosts file for DNS.
func (n node) deployEtcd() (ips map[string]string) {
	file, err := yamldoc.ReadFile("../../examples/etcd.yaml")
	require.NoError(n.t, err)
	set, _, err := yamldoc.Decode[appsv1.StatefulSet](file.Documents[2])
	require.NoError(n.t, err)
	spec := &set.Spec.Template.Spec
	set.Spec.VolumeClaimTemplates, spec.Volumes = nil, []corev1.Volume{{Name: "data"}}
	c := &spec.Containers[0]
	c.Image, c.ImagePullPolicy, c.Env = actors.Image, corev1.PullNever, append(c.Env, corev1.EnvVar{Name: "PATH", Value: "/rig/bin:/usr/bin"})
	n.Write("/etc/etcd-hosts", "")
	mountHost(spec, map[string]string{"/rig/bin": "/rig/bin", "/etc/hosts": "/etc/etcd-hosts"})
	_, err = n.API.AppsV1().StatefulSets("default").Create(n.t.Context(), &set, metav1.CreateOptions{})
	require.NoError(n.t, err)

	members := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "etcd"}}
	n.Until("etcd has three ready members", func() bool {
		hosts, pods := "", n.Pods(members)
		ips = map[string]string{}
		for _, p := range pods {
			ips[p.Name], hosts = p.Status.PodIP, hosts+fmt.Sprintf("%s %s.etcd\n", p.Status.PodIP, p.Name)
		}
		if hosts != n.Read("/etc/etcd-hosts") {
			n.Write("/etc/etcd-hosts", hosts)
		}
		return len(pods) == 3 && !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !podspec.IsReady(&p) })
	})
	return ips
}

func TestADrainWaitsForTheEtcdLeader(t *testing.T) {
	n := start(t, rig.Options{Config: "mode: observe"})
	n.startGuard()
	ips := n.deployEtcd()
	leaderNow := func() (leader string) {
		n.Until("etcd has a leader", func() bool {
			for name, ip := range ips {
				if _, metrics := n.get("http://" + ip + ":2379/metrics"); strings.Contains(metrics, "\netcd_server_is_leader 1") {
					leader = name
				}
			}
			return leader != ""
		})
		return leader
	}
	leader := leaderNow()
	n.awaitGuarded(leader)
	n.Try(drain(leader, "--dry-run=server", "--timeout=2s")...)
	require.Equal(t, leader, leaderNow(), "a dry run starts nothing")
	require.Empty(t, n.Run(kubectl("get", "events", "--field-selector=reason=HandoverRequested", "-o", "name")...))

	// A drain gives up on any refusal but a 429 (Azure/AKS#5637).
	stdout, stderr, code := n.Try(drain(leader)...)
	require.Zero(t, code, stdout+stderr)
	assert.Contains(t, stderr, "has to hand over first")
	n.awaitEvent("HandedOver", leader)
	delete(ips, leader)
	assert.NotEqual(t, leader, leaderNow())
	_, metrics := n.get(controllerMetrics)
	assert.Contains(t, metrics, `winddown_guard_verdicts_total{verdict="done"} 1`, "it was let go as a follower, and not for lack of time")
}

func TestTheGuardFailsOpen(t *testing.T) {
	n := start(t, rig.Options{Config: "mode: observe"})
	n.startGuard()
	bare := func(name string, timeoutSeconds int) *corev1.Pod {
		pod := actors.HandingOver("never", timeoutSeconds, simplePod(name))
		pod.Labels["statefulset.kubernetes.io/pod-name"] = name
		return n.Deploy("Pod", pod)
	}
	stuck, agentless, unguarded := bare("stuck", 7), bare("agentless", 600), bare("unguarded", 600)
	only := n.Deploy("StatefulSet", actors.HandingOver("never", 600, simplePod("only")))
	n.awaitKnown(stuck, agentless, unguarded, only)
	for _, name := range []string{"stuck", "agentless", "unguarded"} {
		n.awaitGuarded(name)
	}
	t.Run("it believes nobody but the API server", func(t *testing.T) {
		stranger := &http.Client{Transport: &http.Transport{DialContext: n.Dialer(), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
		for _, path := range []string{"/", "/token-guessed"} {
			answer, err := stranger.Post("https://127.0.0.1:9443"+path, "application/json", strings.NewReader(`{"request": {"uid": "1", "operation": "CREATE",
				"resource": {"resource": "pods"}, "subResource": "eviction", "namespace": "default", "name": "unguarded", "object": {}}}`))
			require.NoError(t, err)
			require.NoError(t, answer.Body.Close())
			assert.Equal(t, http.StatusForbidden, answer.StatusCode)
		}
		assert.Empty(t, podspec.Condition(&n.Pods(unguarded)[0], podspec.StopRequested).Type)
	})

	t0 := time.Now()
	n.Run(drain("stuck", "--force")...)
	assert.Equal(t, []string{"app begin", "app signal:15"}, n.Log("stuck").Since(t0).Only(handoverLog...))
	assert.Greater(t, n.Log("stuck").At(t, "app", actors.Term).Sub(t0), 6*time.Second)
	n.Run(kubectl("delete", "pod", "only-0")...)

	n.Run("systemctl", "stop", "winddown")
	n.Run(drain("agentless", "--force")...)
	n.Run(kubectl("uncordon", rig.NodeName)...)
	n.AwaitRunning(t0, only) // the controller has opened its gate
	n.awaitEvent("GateOpened", "only-0")

	n.Run("systemctl", "stop", "controller")
	n.Run(kubectl("delete", "pod", "unguarded")...)
	for _, name := range []string{"only", "agentless", "unguarded"} {
		assert.Empty(t, n.Log(name).Only(actors.Begin), name)
	}
}
