package render

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
)

func TestLiveRedrawsOnlyWhatFitsTheTerminal(t *testing.T) {
	at := func(s api.Seconds) *api.Seconds { return &s }
	doc := api.New(api.KindReport, api.Winddown)
	doc.Seconds = 1
	doc.Pods = []api.Pod{{Namespace: "shop", Name: "web", State: api.Stopping, GracePeriodSeconds: 30, Containers: []api.Container{
		{Name: "proxy", Role: "sidecar"},
		{Name: "app", Role: "main", Times: api.Times{SignalAt: at(0)}, Planned: &api.Times{EndAt: at(4)}},
	}}}
	var screen strings.Builder
	live := NewLive(&screen, 4)
	require.NoError(t, live.Update(doc))
	assert.Equal(t, `shop/web: stopping (grace 30s)
                     0s                                      4s  signal     end
  app                ==========                                      0s       -
`, screen.String())

	screen.Reset()
	doc.Pods[0].State, doc.Pods[0].Seconds = api.LeftRunning, 1
	require.NoError(t, live.Update(doc))
	assert.True(t, strings.HasPrefix(screen.String(), "\x1b[3F\x1b[J\nshop/web: left running"), screen.String())

	screen.Reset()
	require.NoError(t, live.Finish(doc))
	assert.Equal(t, legend+"\n1 pod in 1s, 0 containers killed, 2 left running.\n", screen.String())
}

func TestTheSummaryCountsThePodsThatCouldNotMove(t *testing.T) {
	doc := api.New(api.KindReport, api.Winddown)
	failed := func(phase api.Phase) api.Step { return api.Step{Phase: phase, Result: api.Failed} }
	doc.Pods = []api.Pod{
		{State: api.Stopped, Steps: []api.Step{failed(api.Evict), failed(api.Wait)}},
		{State: api.Stopped, Steps: []api.Step{failed(api.Wait)}},
		{State: api.LeftRunning, Steps: []api.Step{failed(api.Evict)}},
	}
	assert.Equal(t, "3 pods in 0s, 0 containers killed, 2 pods not replaced in time, 1 pod stopped without an eviction", summaryOf(doc))
}
