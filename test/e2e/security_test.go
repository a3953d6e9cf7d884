//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// pluginKubeconfig has a credential plugin that leaves pluginRan behind.
const (
	pluginRan        = "/run/plugin-ran"
	pluginKubeconfig = `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}],
		"users": [{"name": "u", "user": {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
			"command": "/usr/bin/touch", "args": ["` + pluginRan + `"]}}}]}`
)

func (n node) isPaused(pid string) bool {
	return strings.Contains(n.Run("cat", "/proc/"+pid+"/status"), "T (stopped)")
}

func TestRootActsOnNothingThatAnotherUserMade(t *testing.T) {
	n := start(t, rig.Options{Config: "settle: 0s", Files: map[string]string{"/srv/user.conf": pluginKubeconfig, "/srv/pod.conf": pluginKubeconfig}})
	pluginHasRun := func() bool {
		_, _, code := n.Try("rm", pluginRan)
		return code == 0
	}

	// Two shells named kubelet, both older than the real one. The pod's is root, and so is its file.
	n.Run("sh", "-ec", "cp /bin/sh /srv/kubelet; chown 65534 /srv/user.conf")
	idle := []string{"/srv/kubelet", "-c", "trap exit TERM; /usr/bin/sleep 600 & wait", "kubelet"}
	pod := actors.Pod("impostor", 1, actors.Main("app", "0s"))
	pod.Spec.HostPID, pod.Spec.Containers[0].Command, pod.Spec.Containers[0].Args = true, idle, []string{"--kubeconfig=/srv/pod.conf"}
	mountHost(&pod.Spec, map[string]string{"/srv": "/srv"})
	n.Deploy("Pod", pod)
	n.Until("the pod runs", func() bool {
		pods := n.Pods(pod)
		return len(pods) == 1 && pods[0].Status.Phase == corev1.PodRunning
	})
	n.Run(append(append([]string{"systemd-run", "--unit=impostor", "--service-type=exec", "--uid=65534"}, idle...), "--kubeconfig=/srv/user.conf")...)
	n.Run("systemctl", "restart", "kubelet")

	t.Run("a kubelet is not known by its name", func(t *testing.T) {
		n.Try("winddown", "doctor")
		assert.False(t, pluginHasRun())
	})

	t.Run("systemd is asked even without D-Bus", func(t *testing.T) {
		n.Run("mv", "/run/dbus/system_bus_socket", "/run/dbus/away")
		defer n.Run("mv", "/run/dbus/away", "/run/dbus/system_bus_socket")
		stdout, stderr, _ := n.Try("winddown", "stop", "default/impostor", "--dry-run", "--state-dir=/srv/no-cache", "-o", "json")
		assert.Contains(t, stdout, "impostor", stderr)
		assert.NotContains(t, stdout, "unordered", "its spec came by the kubelet's credentials")
		assert.False(t, pluginHasRun())
	})

	t.Run("another user's kubeconfig and directories are refused", func(t *testing.T) {
		n.Run("install", "-d", "-o", "65534", "/srv/theirs")
		for _, flag := range []string{"--kubeconfig=/srv/user.conf", "--state-dir=/srv/theirs", "--run-dir=/srv/theirs/run", "--runtime-endpoint=/srv/theirs/cri.sock"} {
			_, stderr, _ := n.Try("winddown", "stop", "default/impostor", "--dry-run", flag)
			assert.Contains(t, stderr, "belongs to user 65534", flag)
		}
		assert.False(t, pluginHasRun())
	})

	t.Run("the real kubelet is paused, and again once it is woken", func(t *testing.T) {
		n.Run("winddown", "stop", "--all")
		kubelet := n.mainPID("kubelet")
		assert.False(t, n.isPaused(n.mainPID("impostor")))
		require.True(t, n.isPaused(kubelet))
		n.Run("sh", "-c", "kill -CONT "+kubelet)
		n.Until("it is paused again", func() bool { return n.isPaused(kubelet) })

		// systemd wakes a process to stop it, and must not be left waiting.
		n.Run("systemctl", "restart", "--no-block", "kubelet")
		n.Until("its successor is paused", func() bool {
			pid := n.mainPID("kubelet")
			return pid != kubelet && pid != "0" && n.isPaused(pid)
		})
	})
}
