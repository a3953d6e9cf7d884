//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestHostileHooksAFullDiskAndStalledWatchers(t *testing.T) {
	const secret = "8675309hunter"
	n := start(t, rig.Options{Config: "settle: 0s\nexecProbes: true\nlogLevel: debug"})
	withHook := func(name, flag string) *corev1.Pod {
		pod := actors.Pod(name, 5, actors.Sidecar("proxy", "0s"), actors.Main("app", "0s").ExecHook("1s"))
		hook := podspec.PreStop(&pod.Spec.Containers[0]).Exec
		hook.Command = append(hook.Command, flag)
		return n.Deploy("Pod", pod)
	}
	flood, orphan, hung := withHook("flood", "-flood"), withHook("orphan", "-orphan"), withHook("hung", "-takes=never")
	quick := n.Deploy("Pod", simplePod("quick"))
	n.awaitKnown(flood, orphan, hung, quick)

	// The runtime's error quotes the command, and a manifest's error would quote the number.
	keeper := actors.Main("app", "0s")
	keeper.Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
	keeper.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"$(PASSWORD)"}}}}
	n.Deploy("Pod", actors.Pod("keeper", 5, keeper))
	n.Write("/etc/kubernetes/manifests/bad.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: bad}, spec: {containers: [{name: a, env: [{name: PIN, value: 8675309}]}]}}")
	var shown string
	n.Until("the probe has failed", func() bool {
		_, shown = n.get("/v1/addresses")
		return strings.Contains(shown, "readiness probe: not carried out")
	})
	for _, route := range []string{"/v1/plan", "/v1/plan?trigger=delete", "/metrics"} {
		_, body := n.get(route)
		shown += body
	}
	shown += n.Run("sh", "-c", "cat /var/lib/winddown/*.json; winddown doctor --fail-on=never 2>&1")

	n.Run("systemctl", "stop", "winddown")
	n.Run("sh", "-ec", "for dir in /run/winddown /var/lib/winddown; do mount -t tmpfs -o size=4k,mode=700 full $dir; head -c 4096 /dev/zero >$dir/ballast; done")
	n.Run("systemctl", "start", "winddown")
	n.awaitMetric(`pods{source="api"} 5`)
	n.Until("no more watchers are taken", func() bool {
		conn, err := n.Dialer()(t.Context(), "tcp", "127.0.0.1:9775")
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprint(conn, "GET /v1/addresses?watch=1 HTTP/1.1\r\nHost: node\r\n\r\n")
		line := make([]byte, len("HTTP/1.1 200"))
		_, err = conn.Read(line) // and never again
		return err == nil && strings.HasSuffix(string(line), fmt.Sprint(http.StatusTooManyRequests))
	})

	t0 := time.Now()
	output := n.Run("winddown", "stop", "--all", "-o", "json")
	doc := decode[api.Document](t, output)
	assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	n.verify(t, t0, flood, orphan, hung, quick)
	assert.NoError(t, n.evidence(doc, t0, []*corev1.Pod{flood, orphan, hung, quick}).Check())
	assert.True(t, n.Log("quick").At(t, "app", actors.Exit).Before(n.Log("hung").At(t, "app", actors.Term)))
	n.Run("winddown", "resume")
	n.AwaitRunning(t0, quick)

	journal := n.Journal("-u", "winddown")
	assert.Contains(t, journal, "no space left on device")
	assert.Contains(t, journal, "cannot read a static pod's manifest")
	assert.NotContains(t, shown+output+journal, secret[:7])
}
