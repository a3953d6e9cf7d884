package main

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/agent"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/demo"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestStatusFollowsAShutdownAndStopSaysWhenItWasCancelled(t *testing.T) {
	settings := config.New()
	settings.Policy.Settle = 0
	pods := []*corev1.Pod{actors.Pod("web", 30, actors.Main("app", "3s"))}
	require.NoError(t, demo.Node(t.Context(), *settings, pods, func(client agent.Client) error {
		status := func(args ...string) string {
			out, err := execute(t, statusCommand(), append(args, "--listen", client.Listen)...)
			require.NoError(t, err)
			return out
		}
		assert.Regexp(t, `^Mode: +enforce\nLock: +not held \(.*logind\)\nFence: +down .*\nShutdown: none under way\n\nPOD .*\ndefault/web `, status())
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(status("-o", "json")), &fields))
		assert.ElementsMatch(t, []string{"addresses", "notReadyAddresses", "mode", "lock", "fence"}, slices.Collect(maps.Keys(fields)))

		stopped := make(chan string, 1)
		stop := func() {
			out, _ := execute(t, stopCommand(), "--all", "--force", "--run-dir", client.RunDir)
			stopped <- out
		}
		go stop()
		fenced := errors.New("fenced")
		require.ErrorIs(t, client.Status(t.Context(), true, func(s agent.Status) error {
			if s.Fence.Up {
				assert.Equal(t, api.Unfinished, s.Shutdown.Outcome)
				return fenced
			}
			return nil
		}), fenced)
		_, err := client.Resume(t.Context())
		require.NoError(t, err)
		out := <-stopped
		assert.Contains(t, out, "the shutdown was cancelled")
		assert.NotContains(t, out, "stays fenced")
		assert.Contains(t, status(), "Shutdown: none under way")

		stop()
		assert.Contains(t, <-stopped, "stays fenced for 10m")
		assert.Regexp(t, `(?s)Fence: +up \(no kubelet runs\) until 20.*Shutdown: complete, \d of \d pods? stopped; started by command`, status())
		return nil
	}))
}
