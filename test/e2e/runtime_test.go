//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/contract"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestRuntimeContract(t *testing.T) {
	n := start(t, rig.Options{RuntimeOnly: true})
	t.Log(n.Run("containerd", "--version"))
	contract.Run(t, contract.Subject{
		Socket: n.Socket(), Start: n.StartOverCRI, Log: n.Log,
		Restart: func(*testing.T) { n.Run("systemctl", "restart", "containerd") },
	})
}

func TestRuntimeStop(t *testing.T) {
	n := start(t, rig.Options{RuntimeOnly: true})
	five := func(name string, grace int64, workerExits string) *corev1.Pod {
		proxy := actors.Sidecar("proxy", "300ms").ExecHook("200ms")
		proxy.Image = actors.QuitImage
		return actors.Pod(name, grace,
			actors.Sidecar("logs", "300ms"), actors.Sidecar("secrets", "300ms").SleepHook(1), proxy,
			actors.Main("app", "300ms").Serving("tcp").HTTPHook("500ms"), actors.Main("worker", workerExits).ExecHook("1s"))
	}
	clean, stubborn, unknown := five("clean", 60, "1s"), five("stubborn", 5, "never"), simplePod("unknown")
	bystander := simplePod("bystander")
	for _, pod := range []*corev1.Pod{clean, stubborn, unknown, bystander} {
		n.StartOverCRI(t, pod)
	}
	n.Write("/specs.json", encode(t, clean)+encode(t, stubborn))
	command := []string{"winddown", "stop", "default/clean", "default/stubborn", "default/unknown", "-f", "/specs.json", "-o", "json", "--signal-path", rig.SignalPath()}

	t0 := time.Now()
	planned := decode[api.Document](t, n.Run(append(command, "--dry-run")...))
	assert.True(t, entryOf(t, planned, stubborn).Containers[4].Killed)
	require.Empty(t, n.Log("clean").Since(t0), "a dry run changes nothing")

	doc := decode[api.Document](t, n.Run(command...))
	n.verify(t, t0, clean, stubborn, unknown)
	assert.Empty(t, n.Log("bystander").Since(t0))

	log := n.Log("clean")
	assert.Equal(t, []string{"proxy signal:3", "proxy exit", "secrets signal:15", "secrets exit", "logs signal:15", "logs exit"},
		log.Only(actors.Term, actors.Quit, actors.Exit)[4:], "after both main containers, the sidecars in reverse, each by its image's signal")
	assert.True(t, log.At(t, "proxy", actors.Hook).Before(log.At(t, "worker", actors.Exit)), "a sidecar's hook does not wait for other containers")
	for _, name := range []string{"app", "worker"} {
		assert.True(t, log.At(t, name, actors.HookDone).Before(log.At(t, name, actors.Term)))
	}

	assert.True(t, n.Log("stubborn").Has("worker", actors.Last), "it ended without exiting")
	worker := entryOf(t, doc, stubborn).Containers[4]
	assert.True(t, worker.Killed)
	assert.EqualValues(t, 137, *worker.ExitCode)
	assert.True(t, entryOf(t, doc, unknown).Unordered)

	_, stderr, code := n.Try("winddown", "stop", "default/clean")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "not running", "its sandbox has been stopped")
}

func TestRuntimeAddresses(t *testing.T) {
	n := start(t, rig.Options{RuntimeOnly: true, DualStack: true})
	pod := actors.Pod("web", 30, actors.Main("app", "0s").Serving("tcp4").With("-ready-file="+actors.LogDir+"/ready").SleepHook(2))
	n.Write("/manifests/web.json", encode(t, pod))
	n.StartOverCRI(t, pod)
	n.Run("systemd-run", "--unit=winddown", "winddown", "agent", "--pod-manifest-path=/manifests", "--listen=:9775")
	n.awaitMetric("runtime_up 1")

	client := &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{DialContext: n.Dialer()}}
	resp, err := client.Get("http://127.0.0.1:9775/v1/addresses?watch=1")
	require.NoError(t, err)
	defer resp.Body.Close()
	stream := json.NewDecoder(resp.Body)
	// await reads on until the IPv4 address is as wanted.
	await := func(want func(probes.Address) bool) (table probes.Addresses) {
		for {
			require.NoError(t, stream.Decode(&table))
			all := slices.Concat(table.Ready, table.NotReady)
			for _, a := range all {
				require.False(t, strings.Contains(a.IP, ":") && a.Serving, "nothing listens on %s", a.IP)
			}
			if slices.ContainsFunc(all, func(a probes.Address) bool { return strings.Contains(a.IP, ".") && want(a) }) {
				return table
			}
		}
	}

	table := await(func(a probes.Address) bool { return strings.Contains(a.Reason, "503") })
	assert.Len(t, table.NotReady, 2)
	n.Write(actors.LogDir+"/ready", "")
	table = await(func(a probes.Address) bool { return a.Ready })
	require.Len(t, table.NotReady, 1)
	assert.Contains(t, table.NotReady[0].IP, "fd88:")
	assert.Contains(t, n.Run("winddown", "status"), "1 ready, 1 not ready")

	for path, want := range map[string]int{"/livez": 200, "/v1/serving": 200, "/metrics": 200, "/v1/addresses": 403, "/v1/plan": 403} {
		status, _ := n.get("http://" + rig.NodeIP + ":9775" + path)
		assert.Equal(t, want, status, "%s off loopback", path)
	}

	n.Run("systemctl", "stop", "containerd")
	n.awaitMetric("runtime_up 0")
	assert.Contains(t, n.Run("winddown", "status"), "1 ready", "containers outlive containerd")
	n.Run("systemctl", "start", "containerd")
	n.awaitMetric("runtime_up 1")

	assert.Contains(t, n.Run("winddown", "stop", "default/web"), "default/web: stopped")
	table = await(func(a probes.Address) bool { return a.Terminating && a.Serving })
	assert.Empty(t, table.Ready)
	n.awaitMetric(`addresses{state="terminating"} 0`)
}
