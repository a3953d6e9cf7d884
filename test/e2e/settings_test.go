//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/rig"
)

const configFile = "/etc/winddown/config.yaml"

// lockPIDs returns the process that took each of winddown's locks.
func (n node) lockPIDs() (pids []string) {
	for line := range strings.Lines(n.Run("systemd-inhibit", "--list")) {
		if strings.HasPrefix(line, "winddown") {
			pids = append(pids, strings.Fields(line)[3])
		}
	}
	return pids
}

func (n node) logindLimit() string {
	return strings.TrimSpace(n.Run("busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager", "InhibitDelayMaxUSec"))
}

func TestABrokenConfigCostsNoShutdown(t *testing.T) {
	n := start(t, rig.Options{Config: "budget: 70s"})
	web := n.Deploy("Deployment", webPod("web"))
	n.awaitKnown(web)

	n.Write(configFile, "budget: 80s\nsetle: 1s\n")
	n.Run("systemctl", "restart", "winddown")
	n.Run("sh", "-ec", "winddown resume; winddown status; winddown stop --all --dry-run")
	found := n.awaitDiagnosis("winddown", "config-invalid").Findings[0]
	assert.Equal(t, configFile, found.File)
	assert.Equal(t, 2, found.Line)
	_, _, code := n.Try("systemctl", "reload", "winddown")
	assert.NotZero(t, code)

	n.verify(t, n.powerOff(), web)
	shutdown := n.lastReport().Shutdown
	assert.Equal(t, api.Logind, shutdown.Cause)
	assert.Equal(t, 70*time.Second, shutdown.BudgetSeconds.Duration())
}

func TestAnAgentThatCannotStartHoldsNoLock(t *testing.T) {
	n := start(t, rig.Options{})
	web := n.Deploy("Deployment", webPod("web"))
	n.awaitKnown(web)

	n.Write("/etc/systemd/system/winddown.service.d/broken.conf", "[Service]\nExecStart=\nExecStart=/missing\n")
	n.Run("systemctl", "daemon-reload")
	n.Run("systemctl", "kill", "--signal=KILL", "winddown")
	n.Until("the restart has failed", func() bool { return strings.Contains(n.Journal("-u", "winddown"), "203/EXEC") })
	require.Empty(t, n.lockPIDs())

	n.verify(t, n.powerOff(), web)
	assert.Equal(t, api.SystemStop, n.lastReport().Shutdown.Cause)
	assert.Equal(t, api.Complete, n.lastReport().Shutdown.Outcome)
}

// EKS's AL2023 gives its kubelet 150 s.
func TestLogindsLimitIsNeverLoweredAndFollowsTheBudget(t *testing.T) {
	n := start(t, rig.Options{KubeletConfig: "shutdownGracePeriod: 150s\n", Config: "reboot-timeout: 0s"})
	n.AwaitRunning(time.Time{}, n.Deploy("Pod", simplePod("app")))
	require.Equal(t, "t 150000000", n.logindLimit())
	n.awaitDiagnosis("kubelet", "two-enforcers")

	n.Run("sed", "-i", "/shutdownGracePeriod/d", "/etc/kubernetes/kubelet.yaml")
	n.Run("systemctl", "restart", "kubelet")
	n.awaitMetric("inhibitor_held 1")
	assert.Equal(t, "t 150000000", n.logindLimit())

	locks := n.Run("ls", "/run/systemd/inhibit")
	n.Write(configFile, "budget: 5m")
	n.Run("systemctl", "reload", "winddown")
	n.awaitMetric("inhibitor_limit_seconds 610")
	assert.Equal(t, locks, n.Run("ls", "/run/systemd/inhibit"), "a reload keeps the same lock")

	n.Write(configFile, "budget: soon")
	_, _, code := n.Try("systemctl", "reload", "winddown")
	assert.NotZero(t, code)
	n.awaitMetric("inhibitor_held 1")
	assert.Equal(t, locks, n.Run("ls", "/run/systemd/inhibit"))

	n.Write(configFile, "listen: 127.0.0.1:2379") // etcd's
	n.Run("systemctl", "reload", "winddown")
	assert.Equal(t, locks, n.Run("ls", "/run/systemd/inhibit"), "a port that is taken costs no lock")
}
