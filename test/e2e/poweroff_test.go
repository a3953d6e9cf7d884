//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// staticPod has a class but no priority, which the kubelet would stop first.
func staticPod(name, component string) *corev1.Pod {
	pod := simplePod(name)
	pod.Labels["component"], pod.Spec.PriorityClassName, pod.Spec.HostNetwork = component, "system-node-critical", true
	return pod
}

// agentsBootID is not the node's: the unit's sandbox mounts a /proc of its own,
// which lacks the rig's stand-in.
func (n node) agentsBootID() string {
	return strings.TrimSpace(n.Run("cat", "/proc/"+n.mainPID("winddown")+"/root/proc/sys/kernel/random/boot_id"))
}

func TestPoweroffUnderLoad(t *testing.T) {
	apiserver, etcd := staticPod("apiserver", "kube-apiserver"), staticPod("etcd", "etcd")
	n := start(t, rig.Options{Files: map[string]string{
		// Debian and Ubuntu ship this, and it wins over the kubelet's own drop-in.
		"/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf": "[Login]\nInhibitDelayMaxSec=30\n",
	}})
	n.runController()
	n.Write("/etc/kubernetes/manifests/apiserver.json", encode(t, apiserver))
	n.Write("/etc/kubernetes/manifests/etcd.json", encode(t, etcd))
	dns := simplePod("dns")
	dns.Spec.PriorityClassName = "system-cluster-critical"
	var (
		web      = n.Deploy("Deployment", webPod("web"))
		stubborn = n.Deploy("Pod", actors.Pod("stubborn", 3, actors.Main("app", "never")))
		job      = n.Deploy("Job", jobPod("job", corev1.RestartPolicyNever))
		cache    = n.Deploy("StatefulSet", withVolume(actors.Pod("cache", 30, actors.Main("app", "0s").With("-keep=/data/file")), "/data", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}))
		db       = n.Deploy("StatefulSet", n.withClaim(webPod("db")))
		driver   = n.Deploy("DaemonSet", driverPod())
		all      = []*corev1.Pod{web, stubborn, job, cache, db, driver, n.Deploy("Pod", dns), apiserver, etcd}
	)
	n.awaitKnown(all...)
	n.awaitMetric("inhibitor_held 1")
	n.awaitMetric("inhibitor_limit_seconds 430")
	n.mountLikeCSI(db)
	driverUID, firstBoot := n.Pods(driver)[0].UID, n.agentsBootID()
	changes, err := n.API.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(t, err)
	defer changes.Stop()
	load := n.StartLoad(2)

	t0 := n.powerOff()

	t.Run("no request fails", func(t *testing.T) { // kubernetes/kubernetes#116965
		assert.Empty(t, load.Stop())
	})
	t.Run("no address stays ready on a node that is off", func(t *testing.T) { // kubernetes/kubernetes#109998, #109531
		assert.Empty(t, load.Ready())
	})
	t.Run("hooks run and sidecars stop in order", func(t *testing.T) { // k3s-io/k3s#2400, rancher/rke2#2411
		n.verify(t, t0, all...)
	})
	t.Run("a wave begins when the one before has ended", func(t *testing.T) { // kubernetes-sigs/karpenter#1133, kubereboot/kured#329
		n.inOrder(t, t0, web, db)
		n.inOrder(t, t0, stubborn, db, driver, dns)
	})
	t.Run("static pods stop last", func(t *testing.T) { // kubernetes/kubernetes#133442
		n.inOrder(t, t0, dns, apiserver, etcd)
	})
	t.Run("a CSI mount is gone before its driver stops", func(t *testing.T) { // kubernetes/kubernetes#115148
		assert.True(t, n.Log("driver").Has("app", "saw:false"))
	})
	t.Run("the receipt comes before the API server's turn", func(t *testing.T) {
		for event := range changes.ResultChan() {
			if object, ok := event.Object.(*corev1.Node); ok && object.Annotations[api.ReceiptAnnotation] != "" {
				receipt := decode[nodespec.Receipt](t, object.Annotations[api.ReceiptAnnotation])
				assert.True(t, object.Spec.Unschedulable)
				assert.Equal(t, firstBoot, receipt.BootID)
				assert.Len(t, receipt.Pods, len(all)-2)
				return
			}
		}
		t.Error("the Node never had a receipt")
	})

	booted := time.Now()
	n.Boot()
	n.awaitUncordoned()
	n.AwaitRunning(booted, all...)

	t.Run("an emptyDir keeps its data", func(t *testing.T) {
		assert.True(t, n.Log("cache").Since(booted).Has("app", "kept"))
	})
	t.Run("a DaemonSet's pod is not replaced", func(t *testing.T) { // kubernetes/kubernetes#122912
		assert.Equal(t, driverUID, n.Pods(driver)[0].UID)
	})
	t.Run("an interrupted Job runs again", func(t *testing.T) {
		n.verifyRerun(t, booted, job)
		assert.Len(t, n.Pods(job), 2)
	})
	t.Run("the report is right", func(t *testing.T) {
		doc := decode[api.Document](t, n.Run("winddown", "report", "-o", "json"))
		assert.Equal(t, api.Logind, doc.Shutdown.Cause)
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		assert.Equal(t, firstBoot, doc.Shutdown.BootID)
		require.Len(t, doc.Pods, len(all))
		for _, pod := range all {
			log := n.Log(pod.Name)
			for _, c := range entryOf(t, doc, pod).Containers {
				require.NotNil(t, c.Planned)
				assert.Equal(t, log.Has(c.Name, actors.Last), c.Killed, pod.Name)
				assert.Equal(t, c.Planned.Killed, c.Killed, pod.Name)
				sent := doc.Shutdown.StartedAt.Add(c.SignalAt.Duration() - time.Millisecond)
				assert.True(t, sent.Before(log.At(t, c.Name, actors.Term)), "%s/%s saw its signal before the report has it sent", pod.Name, c.Name)
			}
		}
		assert.Equal(t, api.Done, stepOf(entryOf(t, doc, web).Steps, api.Withdraw).Result)
		assert.Contains(t, n.Run("winddown", "report"), "app: killed, as it outlived the 3s grace period")
		n.awaitMetric(`last_shutdown_containers{result="killed"} 1`)

		assert.Regexp(t, `\]: \{.*"a container was killed","pod":"default/stubborn","container":"app"`, n.Journal("-u", "winddown", "-p", "warning..warning"))
		n.awaitPublished()
		events, err := n.API.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=KilledAtDeadline,involvedObject.name=stubborn"})
		require.NoError(t, err)
		assert.Len(t, events.Items, 1)
	})
}

func TestARebootWithoutAControllerKeepsAForeignCordon(t *testing.T) {
	// The ingress waits for a load balancer's health checks (kubereboot/kured#121).
	// The agent has credentials long before the kubelet tells it the node's name.
	n := start(t, rig.Options{
		Config: "replace: after\nlisten: :9775\nkubeconfig: /etc/kubernetes/kubelet.conf\nwaves: [{name: apps}, {name: ingress, selector: app=ingress, settle: 4s}]",
		Files:  map[string]string{"/etc/systemd/system/kubelet.service.d/late.conf": "[Service]\nExecStartPre=/bin/sleep 6\n"},
	})
	ingress := actors.Pod("ingress", 30, actors.Main("app", "0s").Serving("tcp"))
	ingress.Spec.HostNetwork = true
	web := n.Deploy("Deployment", webPod("web")) // but for replace: after, it would leave as in a drain, and not be withdrawn
	n.awaitKnown(web, n.Deploy("DaemonSet", ingress))
	n.setUnschedulable(true)
	load := n.StartLoad(2)

	t0 := n.begin("systemctl", "reboot")
	n.Until("/v1/serving fails", func() bool {
		status, _ := n.get("http://" + rig.NodeIP + ":9775/v1/serving")
		return status == http.StatusServiceUnavailable
	})
	assert.Empty(t, n.Log("ingress").Since(t0))
	n.WaitOff()
	assert.Empty(t, load.Stop())
	n.verify(t, t0, web, ingress)
	assert.Greater(t, n.Log("ingress").At(t, "app", actors.Term).Sub(n.Log("web").At(t, "logs", actors.Exit)), 4*time.Second)
	assert.Equal(t, api.Done, stepOf(entryOf(t, n.lastReport(), web).Steps, api.Withdraw).Result)

	booted := time.Now()
	n.Boot()
	n.AwaitRunning(booted, ingress)
	n.Until("the receipt is gone", func() bool { return n.Read("/var/lib/winddown/undo.json") == "" })
	assert.Empty(t, n.Object().Annotations[api.ReceiptAnnotation])
	assert.True(t, n.Object().Spec.Unschedulable)
	n.setUnschedulable(false)
	n.AwaitRunning(booted, web)
}

func TestPoweroffWithoutTheAPIServer(t *testing.T) {
	n := start(t, rig.Options{})
	web := webPod("web")
	web.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
	never, onFailure := n.Deploy("Job", jobPod("never", corev1.RestartPolicyNever)), n.Deploy("Job", jobPod("again", corev1.RestartPolicyOnFailure))
	logs := n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(n.Deploy("Deployment", web), never, onFailure, logs)
	assert.NotContains(t, n.Read("/var/lib/winddown/pods.json"), "hunter2")
	n.Run("systemctl", "stop", "kube-apiserver")
	n.Run("systemctl", "restart", "winddown")
	n.awaitMetric(`pods{source="cache"} 4`)

	t0 := n.powerOff()
	n.verify(t, t0, web, never, onFailure, logs)
	n.inOrder(t, t0, web, logs)
	assert.Equal(t, api.Skipped, stepOf(entryOf(t, n.lastReport(), web).Steps, api.Withdraw).Result)

	booted := time.Now()
	n.Boot()
	n.verifyRerun(t, booted, never)
	n.verifyRerun(t, booted, onFailure)
	n.awaitPublished()
}

func TestKubeletShutdownMakesWinddownStandAside(t *testing.T) {
	n := start(t, rig.Options{KubeletConfig: "shutdownGracePeriod: 60s\nshutdownGracePeriodCriticalPods: 10s\n"})
	web := n.Deploy("Deployment", webPod("web"))
	n.awaitKnown(web)
	n.awaitMetric("enforcing 0")
	n.awaitMetric("inhibitor_held 0")
	n.Until("check knows that", func() bool {
		stdout, _, _ := n.Try("winddown", "check", "--kubeconfig", "/etc/kubernetes/admin.conf", "-o", "json")
		return strings.Contains(stdout, "the kubelet keeps its own graceful node shutdown")
	})

	t0 := n.powerOff()
	n.verify(t, t0, web)
	assert.Len(t, n.Log("web").Only(actors.Hook), 1)
	assert.Empty(t, n.Read(reportFile))
}

// The systemd cgroup driver shows that the kubelet can do without D-Bus.
func TestTakingOverFromTheKubelet(t *testing.T) {
	n := start(t, rig.Options{KubeletConfig: "shutdownGracePeriod: 60s\n", SystemdCgroups: true})
	web := n.Deploy("Deployment", webPod("web"))
	kubeletHolds := func() bool { return strings.Contains(n.Run("systemd-inhibit", "--list", "--no-legend"), "kubelet") }
	set := func(value string) {
		n.Write(configFile, "settle: 0s\nsignal-path: "+rig.SignalPath()+"\nkubelet-shutdown: "+value)
		n.Run("winddown", "reload")
	}
	awaitTakeover := func() {
		n.Until("winddown has taken over", func() bool { return !kubeletHolds() })
		n.awaitMetric("enforcing 1")
	}
	n.awaitKnown(web)
	n.Until("the kubelet has its lock", kubeletHolds)

	t0 := time.Now()
	n.Run("winddown", "stop", "--all") // this takes no setting
	n.verify(t, t0, web)
	resumed := time.Now()
	n.Run("winddown", "resume")
	n.Until("the kubelet has its lock after the fence", kubeletHolds)
	n.AwaitRunning(resumed, web)

	undisturbed := time.Now()
	set("replace")
	awaitTakeover()
	set("keep")
	require.True(t, kubeletHolds(), "the reload ended before the kubelet had its lock")
	set("replace")
	awaitTakeover()

	kubelet := n.mainPID("kubelet")
	n.Run("systemctl", "restart", "winddown") // as an upgrade does
	awaitTakeover()
	n.Run("systemctl", "kill", "--signal=KILL", "winddown")
	n.Until("the agent is back", func() bool { return n.mainPID("winddown") != "0" })
	awaitTakeover()
	require.Equal(t, kubelet, n.mainPID("kubelet"), "a restart of the agent restarted the kubelet")

	n.Run("systemctl", "stop", "winddown") // as a removal does
	require.True(t, kubeletHolds(), "the agent left before the kubelet had its lock")
	n.Run("systemctl", "start", "winddown")
	awaitTakeover()

	n.Write("/etc/systemd/system/winddown.service.d/once.conf", "[Service]\nRestart=no\n")
	n.Run("systemctl", "daemon-reload")
	n.Run("systemctl", "kill", "--signal=KILL", "winddown")
	n.Until("the takeover waits for the next agent", func() bool { // and the test cuts that minute short
		const endSleep = `for s in $(grep -l "^PPid:.$0$" /proc/[0-9]*/status); do grep -q "^Name:.sleep$" $s && kill $(echo $s | cut -d/ -f3) && exit; done; exit 1`
		_, _, code := n.Try("sh", "-c", endSleep, n.mainPID("winddown-takeover"))
		return code == 0
	})
	n.Until("a dead agent has given it back", kubeletHolds)
	n.Run("systemctl", "start", "winddown")
	awaitTakeover()
	require.Empty(t, n.Log("web").Since(undisturbed))

	late := n.Deploy("Pod", simplePod("late"))
	n.awaitKnown(web, late)
	n.awaitDiagnosis("winddown")
	t0 = n.powerOff()
	n.verify(t, t0, web, late)
	assert.Len(t, n.Log("web").Since(t0).Only(actors.Hook), 1)
	assert.Equal(t, api.Logind, n.lastReport().Shutdown.Cause)
}

// A drop-in outranks the kubelet's own and allows less than it wants, so it takes no lock.
func TestAKubeletWithoutALockIsNotStoodAsideFor(t *testing.T) {
	n := start(t, rig.Options{KubeletConfig: "shutdownGracePeriod: 600s\n", Files: map[string]string{
		"/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf": "[Login]\nInhibitDelayMaxSec=30\n",
	}})
	web := n.Deploy("Deployment", webPod("web"))
	n.awaitKnown(web)
	n.awaitMetric("enforcing 1")
	n.verify(t, n.powerOff(), web)
	assert.Equal(t, api.Complete, n.lastReport().Shutdown.Outcome)
}

func TestAllInOneLayout(t *testing.T) {
	n := start(t, rig.Options{AllInOne: true})
	n.runController()
	web, job := n.Deploy("Deployment", webPod("web")), n.Deploy("Job", jobPod("job", corev1.RestartPolicyNever))
	logs := n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(web, job, logs)

	restarted := time.Now()
	n.Run("systemctl", "restart", "k3s") // k3s-io/k3s#2400
	down := time.Now()
	n.Until("the kubelet is back", func() bool { return n.leaseRenewal().After(down) })
	n.awaitMetric("runtime_up 1")
	require.Empty(t, n.Log("web").Since(restarted))

	n.AwaitRunning(time.Time{}, web)
	load := n.StartLoad(1)
	t0 := n.powerOff()
	assert.Empty(t, load.Stop())
	n.verify(t, t0, web, job, logs)
	n.inOrder(t, t0, web, logs)
	doc := n.lastReport()
	assert.Equal(t, "paused k3s.service", stepOf(doc.Shutdown.Steps, api.Fence).Detail)
	assert.Equal(t, api.Skipped, stepOf(entryOf(t, doc, web).Steps, api.Release).Result)

	booted := time.Now()
	n.Boot()
	n.awaitUncordoned()
	n.verifyRerun(t, booted, job)
}
