//go:build e2e && vm

package e2e

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

var vmSystem = flag.String("vm-system", "", "the folder that test/install-vm prints")

// signalPaths has the machine's runtime handlers, and how a signal should go to each.
var signalPaths = map[string]api.SignalPath{"runc": api.Direct, "crun": api.Direct, "runsc": api.OverCRI}

const nfsRecords = "/srv/nfs/records"

var nfsServer = map[string]string{
	nfsRecords:     "",
	"/etc/exports": "/srv/nfs " + rig.VMIP + "(rw,sync,no_root_squash,no_subtree_check)\n",
	// A server that has just started refuses to open files for this long.
	"/etc/nfs.conf.d/grace.conf": "[nfsd]\ngrace-time = 10\n",
}

// machine is a worker that is a virtual machine, and the pods that are tied to it.
type machine struct {
	node
	// classed has a pod under each runtime, named for its handler.
	classed        []*corev1.Pod
	writer, daemon *corev1.Pod
}

func (m machine) pods() []*corev1.Pod {
	return slices.Concat(m.classed, []*corev1.Pod{m.writer, m.daemon})
}

// TestVM takes one machine from the deb's installation through a reboot to its
// removal, since each boot takes long.
func TestVM(t *testing.T) {
	deb := workdir("../..").dist(t).only(t, "*.deb")
	first, worker := rig.StartWithVM(t, tools, *vmSystem, nfsServer)
	m := machine{node: node{worker, t}}
	c := cluster{node{first, t}, []node{m.node}}
	c.runController()
	info := m.Object().Status.NodeInfo
	t.Log(info.OSImage, info.KernelVersion, info.ContainerRuntimeVersion, "kubelet", info.KubeletVersion)
	require.Equal(t, "cgroup2fs\n", m.Run("stat", "--file-system", "--format=%T", "/sys/fs/cgroup"))
	m.deployPods()

	t.Log("installing the deb")
	m.upload(deb, "/root/winddown.deb")
	m.dpkg("--install", "/root/winddown.deb")
	apps := []app{newApp("solo", m.node), newApp("spread", m.node, c.node)}
	c.deploy(apps...)
	m.awaitKnown(m.pods()...)
	m.awaitLog(m.writer, "app", "wrote")
	m.awaitMetric("inhibitor_held 1")
	m.awaitMetric("inhibitor_limit_seconds 430")
	t.Run("doctor is content", func(t *testing.T) {
		stdout, stderr, _ := m.Try("winddown", "doctor")
		assert.Contains(t, stdout, "Yes: winddown", stderr)
	})

	t.Log("rebooting")
	traffic := clients{"one replica": c.ThroughKubeProxy("solo"), "spread replicas": c.ThroughKubeProxy("spread")}
	traffic.awaitSteady()
	replicas := slices.DeleteFunc(m.residents(), func(p *corev1.Pod) bool { return p.Spec.NodeSelector != nil })
	require.Len(t, replicas, len(apps))
	firstBoot, t0 := m.BootID(), m.now()
	asked := m.begin("systemctl", "reboot")
	m.WaitOff()
	t.Log("the machine went down in", time.Since(asked).Round(time.Second))
	traffic.stop(c, apps...)
	traffic.verifyNoneFailed(t, asked)
	m.verifyShutdown(t, t0, replicas)
	m.logStepsOnFailure()
	require.True(t, m.Object().Spec.Unschedulable)

	m.Boot()
	t.Log("booted again")
	require.NotEqual(t, firstBoot, m.BootID())
	m.awaitUncordoned()
	m.AwaitRunning(t0, m.pods()...)
	t.Run("the undo puts the node back into load balancers", func(t *testing.T) {
		assert.NotContains(t, m.Object().Labels, corev1.LabelNodeExcludeBalancers)
	})
	t.Run("the report outlasts the reboot", func(t *testing.T) { m.verifyReport(t, firstBoot) })
	t.Run("a purge leaves nothing behind, and stops no pod", m.testPurge)
}

// now reads the machine's clock, by which its containers log.
func (m machine) now() time.Time {
	return time.UnixMicro(decode[int64](m.t, m.Run("date", "+%s%6N")))
}

func (m machine) dpkg(args ...string) {
	m.t.Helper()
	stdout, stderr, code := m.Try(append([]string{"dpkg"}, args...)...)
	require.Zero(m.t, code, "%s%s", stdout, stderr)
	assert.NotContains(m.t, stderr, "winddown: ", "a package script has warned")
}

func (m *machine) deployPods() {
	deploy := func(kind string, pod *corev1.Pod) *corev1.Pod {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: m.Name}
		return m.Deploy(kind, pod)
	}
	for handler := range signalPaths {
		class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: handler}, Handler: handler}
		_, err := m.API.NodeV1().RuntimeClasses().Create(m.t.Context(), class, metav1.CreateOptions{})
		require.NoError(m.t, err)
		pod := actors.Pod(handler, 60, actors.Sidecar("proxy", "200ms"), actors.Main("app", "200ms").ExecHook("200ms"))
		pod.Spec.RuntimeClassName = &class.Name
		// A Deployment's pod would be evicted at the start, which rules the direct path out.
		m.classed = append(m.classed, deploy("StatefulSet", pod))
	}
	m.daemon = deploy("DaemonSet", simplePod("logs"))
	writer := actors.Pod("writer", 30, actors.Main("app", "3s").With("-records=/data/records"))
	m.writer = deploy("StatefulSet", withVolume(writer, "/data", corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: rig.VMIP, Path: "/srv/nfs"}}))
}

// verifyShutdown judges by the disk of the machine, which is off.
func (m machine) verifyShutdown(t *testing.T, t0 time.Time, replicas []*corev1.Pod) {
	t.Run("each pod gets its hook once and stops in order", func(t *testing.T) {
		m.verify(t, t0, slices.Concat(m.pods(), replicas)...)
	})
	t.Run("a wave begins when the one before has ended", func(t *testing.T) {
		for _, pod := range m.classed {
			assert.True(t, m.Log(pod.Name).At(t, "proxy", actors.Exit).Before(m.Log(m.writer.Name).At(t, "app", actors.Term)), pod.Name)
		}
		m.inOrder(t, t0, m.writer, m.daemon)
	})
	t.Run("an NFS client loses no write", func(t *testing.T) {
		log := m.Log(m.writer.Name)
		assert.False(t, log.Has("app", actors.Failed), "a write failed")
		assert.NotEmpty(t, log.Since(log.At(t, "app", actors.Term).Add(time.Microsecond)).Only("wrote"), "the client writes while it stops")
		assert.Equal(t, len(log.Only("wrote")), strings.Count(m.Read(nfsRecords), "\n"), "each acknowledged write is on the server's disk")
	})
}

func (m machine) verifyReport(t *testing.T, bootID string) {
	t.Log(m.Run("winddown", "report"))
	doc := decode[api.Document](t, m.Run("winddown", "report", "-o", "json"))
	assert.Equal(t, api.Logind, doc.Shutdown.Cause)
	assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	assert.Equal(t, bootID, doc.Shutdown.BootID)
	assert.Equal(t, "paused kubelet.service", stepOf(doc.Shutdown.Steps, api.Fence).Detail)
	assert.Equal(t, api.Done, stepOf(entryOf(t, doc, m.writer).Steps, api.Unmount).Result)
	assert.Zero(t, doc.Killed())
	for _, pod := range m.classed {
		containers := entryOf(t, doc, pod).Containers
		assert.Len(t, containers, 2)
		for _, c := range containers {
			assert.Equal(t, signalPaths[pod.Name], c.SignalPath, "%s/%s: %s", pod.Name, c.Name, c.WhyCRI)
		}
	}
}

func (m machine) testPurge(t *testing.T) {
	const lock = "Stopping this node's pods"
	require.Contains(t, m.Run("systemd-inhibit", "--list"), lock)
	t0 := m.now()
	m.dpkg("--purge", "winddown")
	assert.NotContains(t, m.Run("systemd-inhibit", "--list"), lock)
	assert.Empty(t, m.Run("systemctl", "list-units", "--no-legend", "winddown*"))
	assert.Empty(t, m.Run("find", "/etc", "/usr/bin", "/usr/lib/systemd", "/var/lib", "-xdev", "-maxdepth", "4", "-name", "*winddown*"))
	assert.Equal(t, "active\n", m.Run("systemctl", "is-active", "kubelet"))
	for _, pod := range m.pods() {
		assert.Empty(t, m.Log(pod.Name).Since(t0).Only(actors.Hook, actors.Term, actors.Exit), pod.Name)
	}
}
