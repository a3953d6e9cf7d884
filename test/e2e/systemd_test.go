//go:build e2e

package e2e

import (
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/logind"
	"github.com/winddown-dev/winddown/test/rig"
)

func (n node) bus() string { return "unix:path=" + n.Path("/run/dbus/system_bus_socket") }

// Here containers are scopes, which systemd would signal all at once, and kill
// after its own timeout (kubernetes/kubernetes#77873).
func TestShutdownThatBypassesLogind(t *testing.T) {
	n := start(t, rig.Options{SystemdCgroups: true, Files: map[string]string{
		"/etc/systemd/system/cri-containerd-.scope.d/timeout.conf": "[Scope]\nTimeoutStopSec=1\n",
	}})
	web, logs := n.Deploy("Deployment", webPod("web")), n.Deploy("DaemonSet", simplePod("logs"))
	slow := n.Deploy("Pod", n.withClaim(actors.Pod("slow", 120, actors.Main("app", "3s"))))
	n.awaitKnown(web, logs, slow)
	n.mountLikeCSI(slow)

	restarted := time.Now()
	n.Run("systemctl", "daemon-reload") // k3s-io/k3s#12013
	n.Run("systemctl", "restart", "winddown", "winddown-shutdown")
	n.Run("systemctl", "stop", "winddown")
	n.Run("systemctl", "start", "winddown")
	n.awaitMetric("inhibitor_held 1")
	assert.Equal(t, 1, strings.Count(n.Run("systemd-inhibit", "--list"), "Stopping this node's pods"), "a restart leaks no lock")
	require.Empty(t, n.Log("web").Since(restarted))
	require.Empty(t, n.Read(reportFile))

	peer, err := n.Dialer()(t.Context(), "tcp", net.JoinHostPort(n.Pods(web)[0].Status.PodIP, strconv.Itoa(actors.Port)))
	require.NoError(t, err)
	defer peer.Close()
	load := n.StartLoad(1)

	t0 := n.begin(bypassLogind...)
	n.WaitOff()
	assert.Empty(t, load.Stop())
	n.verify(t, t0, web, slow, logs)
	n.inOrder(t, t0, web, slow, logs)
	doc := n.lastReport()
	assert.Equal(t, api.SystemStop, doc.Shutdown.Cause)
	assert.Equal(t, api.Done, stepOf(entryOf(t, doc, slow).Steps, api.Unmount).Result)

	require.NoError(t, peer.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = peer.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF, "the connection was closed while the network was up") // flatcar/Flatcar#213
}

// With winddown's drop-in masked, logind allows 5 s, so the ordered unit does the work, and
// finishes it even though systemd no longer restarts the agent.
func TestShortLimitAndACrashWhileTheSystemStops(t *testing.T) {
	n := start(t, rig.Options{Files: map[string]string{"/etc/systemd/logind.conf.d/00.winddown.conf": ""}})
	db := n.Deploy("Pod", actors.Pod("db", 60, actors.Sidecar("proxy", "0s"), actors.Main("app", "7s").ExecHook("0s")))
	logs := n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(db, logs)

	t0 := n.begin("systemctl", "poweroff")
	n.awaitLog(db, "app", actors.Term)
	n.Run("systemctl", "kill", "--signal=KILL", "winddown")
	n.WaitOff()
	n.verify(t, t0, db, logs)
	n.inOrder(t, t0, db, logs)
	assert.Equal(t, api.SystemStop, n.lastReport().Shutdown.Cause)
	assert.Equal(t, api.Complete, n.lastReport().Shutdown.Outcome)
}

// kubernetes/kubernetes#122674
func TestAgentAndKubeletCrashMidShutdown(t *testing.T) {
	n := start(t, rig.Options{})
	db := n.Deploy("Pod", actors.Pod("db", 15, actors.Sidecar("proxy", "0s"), actors.Main("app", "never").ExecHook("0s")))
	quick, logs := n.Deploy("Deployment", simplePod("quick")), n.Deploy("DaemonSet", simplePod("logs"))
	leaving := n.Deploy("Pod", actors.Pod("leaving", 60, actors.Sidecar("proxy", "0s"), actors.Main("app", "0s").ExecHook("4s")))
	n.awaitKnown(db, quick, logs, leaving)

	t0 := time.Now()
	require.NoError(t, n.API.CoreV1().Pods("default").Delete(t.Context(), "leaving", metav1.DeleteOptions{}))
	n.awaitLog(leaving, "app", actors.Hook)
	n.Until("the agent has seen the deletion", func() bool { return strings.Contains(n.Read("/var/lib/winddown/pods.json"), "deletionTimestamp") })
	n.begin("systemctl", "poweroff")
	n.awaitLog(quick, "app", actors.Exit)
	n.Run("systemctl", "kill", "--signal=KILL", "winddown")
	n.awaitLog(leaving, "proxy", actors.Exit)
	n.Run("systemctl", "kill", "--signal=KILL", "kubelet")
	n.WaitOff()

	n.verify(t, t0, db, quick, logs, leaving)
	n.inOrder(t, t0, db, logs)
	assert.Equal(t, []string{"app hook", "app hook-done", "app signal:15"}, n.Log("leaving").Only(actors.Hook, actors.HookDone, actors.Term)[:3],
		"the kubelet's hook is neither repeated nor cut short")
	doc := n.lastReport()
	assert.Equal(t, api.Logind, doc.Shutdown.Cause)
	assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	assert.True(t, entryOf(t, doc, db).Containers[1].Killed)
	journal := n.Journal()
	assert.Less(t, strings.Index(journal, "the shutdown is over"), strings.Index(journal, "Stopping winddown-shutdown"), "the lock outlived the crash")
}

func TestCancelledShutdown(t *testing.T) {
	n := start(t, rig.Options{})
	web := n.Deploy("Deployment", actors.Pod("web", 30, actors.Sidecar("proxy", "0s"), actors.Main("app", "3s").Serving("tcp")))
	logs := n.Deploy("DaemonSet", simplePod("logs"))
	n.awaitKnown(web, logs)
	n.Run("systemctl", "mask", "--now", "systemd-logind", "dbus-org.freedesktop.login1.service")
	standIn := logind.Start(t, n.bus())
	n.Until("the agent holds a lock", standIn.Locked)

	t0 := time.Now()
	stranger, err := dbus.Connect(n.bus())
	require.NoError(t, err)
	defer stranger.Close()
	var names []string
	require.NoError(t, stranger.BusObject().Call("org.freedesktop.DBus.ListNames", 0).Store(&names))
	for _, name := range names {
		stranger.Send(&dbus.Message{Type: dbus.TypeSignal, Body: []any{true}, Headers: map[dbus.HeaderField]dbus.Variant{
			dbus.FieldPath: dbus.MakeVariant(dbus.ObjectPath(logind.Path)), dbus.FieldInterface: dbus.MakeVariant(logind.Manager),
			dbus.FieldMember: dbus.MakeVariant("PrepareForShutdown"), dbus.FieldDestination: dbus.MakeVariant(name),
			dbus.FieldSignature: dbus.MakeVariant(dbus.SignatureOf(true)),
		}}, nil)
	}
	time.Sleep(time.Second)
	require.Empty(t, n.Read("/var/lib/winddown/undo.json"), "only logind may announce a shutdown")

	standIn.Prepare(t, true)
	n.awaitLog(web, "app", actors.Term)
	standIn.Prepare(t, false)
	n.AwaitRunning(t0, web)
	n.awaitUncordoned()
	assert.Empty(t, n.Log("logs").Since(t0), "the later wave never began")
	assert.Equal(t, api.Cancelled, n.lastReport().Shutdown.Outcome)

	// The second time it is called off only after the lock was dropped.
	n.Until("the agent holds a lock again", standIn.Locked)
	t0 = time.Now()
	standIn.Prepare(t, true)
	n.Until("the lock is dropped", func() bool { return !standIn.Locked() })
	n.verify(t, t0, web, logs)
	standIn.Prepare(t, false)
	n.AwaitRunning(t0, web, logs)
	n.awaitUncordoned()
	n.Until("the agent holds a lock again", standIn.Locked)
}
