//go:build e2e && release

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

// cloneOfWorkingTree goes by way of a new repository, as the source may have
// none, or have changes that it lacks.
func cloneOfWorkingTree(t *testing.T, tag string) workdir {
	source, err := filepath.Abs("../..")
	require.NoError(t, err)
	origin, clone := workdir(t.TempDir()), workdir(t.TempDir())
	origin.run(t, "git", "init")
	workdir(source).run(t, "git", "--git-dir="+origin.path(".git"), "--work-tree=.", "add", "--all")
	origin.commit(t)
	origin.run(t, "git", "tag", tag)
	clone.run(t, "git", "clone", "file://"+string(origin), ".")
	return clone
}

func TestRelease(t *testing.T) {
	const tag = "v0.1.0"
	clone := cloneOfWorkingTree(t, tag)
	commit := strings.TrimSpace(clone.run(t, "git", "rev-parse", "HEAD"))
	release := clone.dist(t)

	worksAnywhere := func(t *testing.T, winddown string) {
		elsewhere := workdir(t.TempDir())
		require.NoError(t, os.WriteFile(elsewhere.path("pod.json"), []byte(encode(t, simplePod("app"))), 0o644))
		assert.Contains(t, elsewhere.run(t, winddown, "version"), "winddown "+tag+"\ncommit:   "+commit+"\n")
		assert.Contains(t, elsewhere.run(t, winddown, "demo", "--one-node"), "Shutdown complete")
		planned := decode[api.Document](t, elsewhere.run(t, winddown, "plan", "-f", "pod.json", "-o", "json"))
		assert.Len(t, entryOf(t, planned, simplePod("app")).Containers, 1)
	}
	t.Run("the tarball", func(t *testing.T) {
		prefix := workdir(t.TempDir())
		prefix.run(t, "tar", "--strip-components=1", "-xf", release.only(t, "winddown_0.1.0_linux_*.tar.gz"))
		worksAnywhere(t, prefix.path("bin/winddown"))
	})
	t.Run("go install", func(t *testing.T) {
		bin := workdir(t.TempDir())
		// These settings share the build cache with the release, and override a -buildvcs=false of the host's.
		clone.run(t, "env", "GOBIN="+string(bin), "CGO_ENABLED=0", "GOFLAGS=-trimpath", "go", "install", "./cmd/winddown")
		worksAnywhere(t, bin.path("winddown"))
	})
	t.Run("the image", func(t *testing.T) { testImage(t, release.path("winddown-image.tar")) })
	t.Run("the deb", func(t *testing.T) {
		clone.commit(t)
		// Only a config that differs from the installed one makes dpkg choose.
		clone.run(t, "sh", "-c", "echo '# A later default.' >>tools/dist/package/config.yaml")
		testDeb(t, release.only(t, "winddown_0.1.0-1_*.deb"), clone.dist(t).only(t, "*.deb"))
	})
}

func testImage(t *testing.T, archive string) {
	n := start(t, rig.Options{Bare: true})
	n.upload(archive, "/root/image.tar")
	n.Run("ctr", "-n", "k8s.io", "images", "import", "/root/image.tar")
	pod := simplePod("demo")
	pod.Spec = corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true)},
		Containers: []corev1.Container{{Name: "demo", Image: "winddown:dev", ImagePullPolicy: corev1.PullNever, Args: []string{"demo", "--one-node"}}},
	}
	n.Deploy("Pod", pod)
	n.Until("the demo has run in the image", func() bool {
		log, _, _ := n.Try("sh", "-c", "cat /var/log/pods/default_demo_*/demo/0.log")
		return strings.Contains(log, "Shutdown complete")
	})
}

func testDeb(t *testing.T, first, later string) {
	n := start(t, rig.Options{Bare: true, SystemdCgroups: true, Files: map[string]string{"/var/lib/dpkg/status": ""}})
	n.Run("rm", "-f", "/usr/local/bin/winddown", "/usr/local/bin/kubectl-winddown") // the host's would hide the package's
	n.upload(first, "/root/first.deb")
	n.upload(later, "/root/later.deb")
	web, logs := n.Deploy("Deployment", webPod("web")), n.Deploy("DaemonSet", simplePod("logs"))
	n.AwaitRunning(time.Time{}, web, logs)

	dpkg := func(args ...string) {
		t.Helper()
		stdout, stderr, code := n.Try(append([]string{"dpkg", "--refuse-downgrade", "--force-confold"}, args...)...)
		require.Zero(t, code, "%s%s", stdout, stderr)
		assert.NotContains(t, stderr, "winddown: ", "a package script has warned")
	}
	state := func() string {
		enabled, _, _ := n.Try("systemctl", "is-enabled", "winddown")
		active, _, _ := n.Try("systemctl", "is-active", "winddown")
		return strings.Join(strings.Fields(enabled+active), " ")
	}
	locks := func() int { return strings.Count(n.Run("systemd-inhibit", "--list"), "Stopping this node's pods") }
	undisturbedSince := func(t0 time.Time) {
		t.Helper()
		for _, name := range []string{web.Name, logs.Name} {
			require.Empty(t, n.Log(name).Since(t0).Only(actors.Hook, actors.Term, actors.Exit), name)
		}
	}

	t.Log("installing starts the agent, and raises logind's limit")
	t0 := time.Now()
	dpkg("--install", "/root/first.deb")
	assert.Equal(t, "enabled active", state())
	n.awaitKnown(web, logs)
	n.awaitMetric("inhibitor_held 1")
	n.awaitMetric("inhibitor_limit_seconds 430")
	assert.Contains(t, n.Run("kubectl", "winddown", "version"), "winddown v0.1.0\n")

	t.Log("an upgrade restarts it, and keeps an edited config")
	edited, before := n.Read("/etc/winddown/config.yaml")+"settle: 1s\n", n.mainPID("winddown")
	n.Write("/etc/winddown/config.yaml", edited)
	dpkg("--install", "/root/later.deb")
	assert.NotEqual(t, before, n.mainPID("winddown"))
	assert.Regexp(t, `^winddown v0\.1\.1-0\.\S+\+dirty\n.*, with uncommitted changes\n`, n.Run("/proc/"+n.mainPID("winddown")+"/exe", "version"))
	assert.Equal(t, edited, n.Read("/etc/winddown/config.yaml"))
	n.awaitKnown(web, logs)
	n.awaitMetric("inhibitor_held 1")
	assert.Equal(t, 1, locks())
	undisturbedSince(t0)

	t.Log("it orders a reboot")
	t0 = n.begin("systemctl", "reboot")
	n.WaitOff()
	n.verify(t, t0, web, logs)
	n.inOrder(t, t0, web, logs)
	assert.Equal(t, api.Logind, n.lastReport().Shutdown.Cause)
	n.Boot()
	n.AwaitRunning(t0, web, logs)
	n.awaitUncordoned()

	t.Log("an upgrade leaves a disabled agent alone")
	t0 = time.Now()
	n.Run("systemctl", "disable", "--now", "winddown")
	dpkg("--install", "/root/later.deb")
	assert.Equal(t, "disabled inactive", state())

	t.Log("a removal leaves no lock, and an installation after it starts afresh")
	n.Run("systemctl", "enable", "--now", "winddown")
	dpkg("--remove", "winddown")
	assert.Zero(t, locks())
	assert.NotContains(t, n.Run("systemctl", "list-units", "--all"), "winddown.service")
	dpkg("--install", "/root/later.deb")
	assert.Equal(t, "enabled active", state())
	n.awaitKnown(web, logs)
	undisturbedSince(t0)

	t.Log("a removal lifts the fence, even that of a stopped agent")
	n.Run("sh", "-c", "winddown stop --all && systemctl stop winddown")
	t0 = time.Now()
	dpkg("--purge", "winddown")
	assert.NotContains(t, n.Run("systemctl", "list-timers", "--all"), "winddown")
	n.awaitUncordoned()
	n.AwaitRunning(t0, web, logs)
	assert.NoDirExists(t, n.Path("/etc/winddown"))
	assert.NoDirExists(t, n.Path("/var/lib/winddown"))

	t.Log("where systemd does not run, as in an image's build, the unit is only enabled")
	offline := func(command string) string {
		return n.Run("unshare", "--mount", "sh", "-c", "mount -t tmpfs none /run && "+command+" 2>&1")
	}
	assert.NotContains(t, offline("dpkg --install /root/first.deb"), "failed")
	assert.Equal(t, "enabled inactive", state())
	assert.NotContains(t, offline("dpkg --purge winddown"), "winddown: ")
	assert.NotContains(t, n.Run("ls", "/etc/systemd/system/multi-user.target.wants"), "winddown")
}
