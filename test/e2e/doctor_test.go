//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// awaitDiagnosis waits for an enforcer, and findings that read "id" or "id pod".
func (n node) awaitDiagnosis(enforcer string, want ...string) (d api.Diagnosis) {
	n.t.Helper()
	var got []string
	defer func() { assert.ElementsMatch(n.t, want, got, d) }()
	n.Until("doctor has its diagnosis", func() bool {
		d, got = decode[api.Diagnosis](n.t, n.Run("winddown", "doctor", "-o", "json", "--fail-on", "never")), nil
		d.Findings = slices.DeleteFunc(d.Findings, func(f api.Finding) bool { return f.ID == "no-controller" }) // which TestOutage covers
		for _, f := range d.Findings {
			got = append(got, strings.TrimSpace(f.ID+" "+f.Pod))
		}
		return d.Enforcer == enforcer && slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	})
	return d
}

// kubernetes/kubernetes#102818, from the fault to the pasted remedy.
func TestDoctorOnTheNode(t *testing.T) {
	const maxDelay = "/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf"
	n := start(t, rig.Options{Config: "mode: observe", KubeletConfig: "shutdownGracePeriod: 60s\n", Files: map[string]string{
		maxDelay: "[Login]\nInhibitDelayMaxSec=30\n",
	}})
	low := n.awaitDiagnosis("", "inhibit-delay-too-low").Findings[0]
	assert.Equal(t, maxDelay, low.File)
	stdout, _, code := n.Try("winddown", "doctor")
	assert.Equal(t, 1, code)
	assert.True(t, strings.HasPrefix(stdout, "No: "), stdout)
	n.awaitMetric("graceful_shutdown 0")
	n.awaitMetric(`doctor_findings{id="inhibit-delay-too-low"} 1`)

	_, commands, _ := strings.Cut(low.Remedy, "\n")
	n.Run("sh", "-ec", strings.TrimSuffix(commands, "systemctl restart kubelet"))
	n.awaitDiagnosis("", "inhibitor-missing")
	n.Run("systemctl", "restart", "kubelet")
	n.awaitDiagnosis("kubelet")
	n.awaitMetric("graceful_shutdown 1")

	n.Write("/etc/winddown/config.yaml", "budget: 1m")
	n.Run("systemctl", "restart", "winddown")
	n.awaitDiagnosis("kubelet", "two-enforcers")
	n.Run("sed", "-i", "/shutdownGracePeriod/d", "/etc/kubernetes/kubelet.yaml")
	n.Run("systemctl", "restart", "kubelet")
	n.awaitDiagnosis("winddown")

	n.Write(configFile, "runtimeEndpoint: /run/none.sock")
	n.awaitDiagnosis("", "runtime-unreachable")
	n.Write(configFile, "nodeName: other")
	n.awaitDiagnosis("", "credentials-fail")
	n.Write(configFile, "")
	n.Write("/etc/systemd/system/kubelet.service.d/refuse.conf", "[Unit]\nRefuseManualStop=yes\n")
	n.Run("systemctl", "daemon-reload")
	n.awaitDiagnosis("", "fence-fails")
	n.Run("sh", "-c", "rm /etc/systemd/system/kubelet.service.d/refuse.conf && systemctl daemon-reload")

	n.Run("systemctl", "stop", "winddown")
	n.awaitDiagnosis("", "inhibitor-missing")
	n.Run("systemctl", "disable", "winddown")
	n.Run("systemctl", "mask", "--now", "systemd-logind", "dbus-org.freedesktop.login1.service")
	n.awaitDiagnosis("", "no-graceful-shutdown", "no-logind") // bottlerocket-os/bottlerocket#3305
}

func TestDoctorOnThePods(t *testing.T) {
	n := start(t, rig.Options{})
	// The image has no shell (vast-data/vast-csi#24).
	distroless := simplePod("distroless")
	distroless.Spec.Containers[0].Lifecycle.PreStop.Exec.Command = []string{"/bin/sh", "-c", "sleep 5"}
	// The host's programs, since one in Go handles every signal (kubernetes/kubernetes#127188).
	hosts := func(name string, command ...string) *corev1.Pod {
		pod := actors.Pod(name, 30, actors.Main("app", ""))
		c := &pod.Spec.Containers[0]
		pod.Annotations, c.Command, c.Args = nil, command, nil
		mountHost(&pod.Spec, nil)
		return n.Deploy("Pod", pod)
	}
	runs := func(pod *corev1.Pod) bool {
		return len(n.Pods(pod)) == 1 && n.Pods(pod)[0].Status.Phase == corev1.PodRunning
	}
	deaf, traps := hosts("deaf", "/usr/bin/bash", "-c", "/usr/bin/sleep 9999; true"), hosts("traps", "/usr/bin/bash", "-c", "trap exit TERM; /usr/bin/sleep 9999 & wait")
	web := n.Deploy("Pod", webPod("web"))
	n.awaitKnown(web, n.Deploy("Pod", distroless))
	n.Until("the shells run", func() bool { return runs(deaf) && runs(traps) })

	t0 := time.Now()
	lasting := []string{"prestop-binary-missing distroless", "signal-ignored deaf"}
	n.awaitDiagnosis("winddown", lasting...)
	assert.True(t, strings.HasPrefix(n.Run("winddown", "doctor"), "Yes: "), "a Yes exits 0, whatever it finds in the pods")
	assert.Empty(t, n.Log("web").Since(t0), "doctor changes nothing")

	n.Run("systemctl", "kill", "--kill-who=main", "--signal=STOP", "kubelet")
	n.Run("winddown", "stop", "default/web")
	n.awaitDiagnosis("winddown", append(lasting, "kubelet-paused", "stale-ready-address web")...)
}
