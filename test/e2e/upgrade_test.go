//go:build e2e && release

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

const (
	lastRelease = "c5527a2"
	bothReports = `\n1 .* reboot +complete.*\n2 .* logind +complete`
)

// Each upgrade takes the steps of CHANGELOG.md that apply to it, and no others.
func TestReleaseUpgradesTheLastOne(t *testing.T) {
	repository, err := filepath.Abs("../..")
	require.NoError(t, err)
	oldSource, old := workdir(t.TempDir()), workdir(t.TempDir())
	oldSource.run(t, "git", "clone", "file://"+repository, ".")
	oldSource.run(t, "git", "checkout", lastRelease)
	oldSource.run(t, "git", "tag", "v0.0.1")
	oldSource.run(t, "make", "dist", "ARCHS="+runtime.GOARCH, "DIST="+string(old), "IMAGE=winddown.test/winddown:old")
	release := cloneOfWorkingTree(t, "v0.1.0").dist(t)

	t.Run("by the package", func(t *testing.T) {
		n := start(t, rig.Options{Bare: true, Files: map[string]string{"/var/lib/dpkg/status": ""}})
		n.Run("rm", "-f", "/usr/local/bin/winddown", "/usr/local/bin/kubectl-winddown") // the host's would hide the package's
		n.upload(old.only(t, "*.deb"), "/root/old.deb")
		n.upload(release.only(t, "*.deb"), "/root/new.deb")
		n.Run("dpkg", "--install", "/root/old.deb")
		n.Write(configFile, n.Read(configFile)+"signal-path: direct\n")
		n.Run("systemctl", "restart", "winddown")

		n.upgrades(func() {
			n.Run("sed", "-i", "s/signal-path: direct/signal-path: auto/", configFile)
			n.admitController()
			n.Run("dpkg", "--refuse-downgrade", "--force-confold", "--install", "/root/new.deb")
			n.runController()
		})
		assert.Contains(t, n.Run("winddown", "doctor"), "Yes: winddown")
		assert.Regexp(t, bothReports, n.Run("winddown", "report", "--list"))
	})

	t.Run("by the chart", func(t *testing.T) {
		n := start(t, rig.Options{Bare: true, ServiceAccounts: true})
		for _, dist := range []workdir{old, release} {
			n.upload(dist.path("winddown-image.tar"), "/root/image.tar")
			n.Run("ctr", "-n", "k8s.io", "images", "import", "/root/image.tar")
		}
		require.NoError(t, os.CopyFS(n.Path("/var/tmp/old"), os.DirFS(oldSource.path("deploy/chart"))))
		require.NoError(t, os.CopyFS(n.Path("/var/tmp/new"), os.DirFS("../../deploy/chart")))
		helm := func(args ...string) {
			n.Run(append([]string{"helm", "--kubeconfig=/etc/kubernetes/admin.conf", "--namespace=kube-system"}, args...)...)
			n.Run(kubectl("--namespace=kube-system", "rollout", "status", "daemonset/winddown")...)
		}
		helm("install", "winddown", "/var/tmp/old", "--set=mode=enforce,image.repository=winddown.test/winddown,image.tag=old,agent.settings.signalPath=direct",
			"--set=controller.replicas=1,controller.args={--api-server=https://"+rig.NodeIP+":6443}") // the node has no kube-proxy

		n.upgrades(func() {
			helm("upgrade", "winddown", "/var/tmp/new", "--reset-then-reuse-values", "--set=image.repository=winddown,image.tag=dev,agent.settings.signalPath=auto")
		})
		assert.Regexp(t, bothReports, n.Run(n.inAgent("report", "--list")...))
	})
}

// upgrades has the last release reboot the node, and the new one roll it.
func (n node) upgrades(steps func()) {
	t, web := n.t, n.Deploy("Deployment", webPod("web"))
	n.AwaitRunning(time.Time{}, web)
	n.awaitMetric("inhibitor_held 1")
	n.awaitKnown(web)
	t0 := n.begin("systemctl", "reboot")
	n.WaitOff()
	n.Boot()
	n.awaitUncordoned()
	n.AwaitRunning(t0, web)

	t0 = time.Now()
	steps()
	n.awaitMetric("inhibitor_limit_seconds 430")
	n.awaitMetric("inhibitor_held 1")
	n.awaitKnown(web)
	n.Until("the agent has reported", func() bool { return n.Object().Annotations[api.AgentAnnotation] != "" })
	assert.Empty(t, n.Log(web.Name).Since(t0).Only(actors.Hook, actors.Term, actors.Exit), "an upgrade stops no pod")

	t0 = time.Now()
	_, stderr, code := n.applyRoll(`{allNodes: true, accept: [service-outage]}`)
	require.Zero(t, code, stderr)
	n.WaitOff()
	n.verify(t, t0, web)
	n.Boot()
	assert.Equal(t, "1 of 1 nodes rebooted, 1 with harm.", n.awaitRoll(resource.RollComplete).Message, "the outage was accepted")
}
