//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/rig"
)

// TestSlowAPIServerWaitsForWatches holds [podspec.WatchWait] and its remedy to a real
// API server, beside a paused kubelet.
func TestSlowAPIServerWaitsForWatches(t *testing.T) {
	n := start(t, rig.Options{})
	const path = "/etc/systemd/system/kube-apiserver.service"
	unit := strings.Replace(n.Read(path), "Restart=always", "Restart=no", 1)
	// stop returns how long an API server with those flags takes to exit.
	stop := func(flags string) time.Duration {
		n.Write(path, strings.Replace(unit, "bin/kube-apiserver ", "bin/kube-apiserver "+flags+" ", 1))
		n.Run("systemctl", "daemon-reload")
		n.Run("systemctl", "restart", "kube-apiserver")
		n.Until("the API server is ready", func() bool {
			return n.API.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
		})
		n.Run("systemctl", "restart", "kubelet")
		since := time.Now()
		n.Until("the kubelet is connected", func() bool { return n.leaseRenewal().After(since) })
		n.Run("winddown", "stop", "--all")
		watch, err := n.API.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{}) // as another node holds one
		require.NoError(t, err)
		defer watch.Stop()

		t0 := time.Now()
		n.Run("systemctl", "kill", "--signal=TERM", "kube-apiserver")
		n.Until("the API server has exited", func() bool { return n.mainPID("kube-apiserver") == "0" })
		took := time.Since(t0)
		t.Logf("with %s it exited after %s", flags, took.Round(100*time.Millisecond))
		assert.Equal(t, "0\n", n.Run("systemctl", "show", "--value", "--property=ExecMainStatus", "kube-apiserver"))
		n.Run("winddown", "resume")
		return took
	}
	assert.GreaterOrEqual(t, stop("--request-timeout=8s"), 8*time.Second, "it waits its request timeout out")
	// Only a watch that stays open would outlast the test's patience.
	stop("--request-timeout=1h " + podspec.EndWatchesFlag)
}
