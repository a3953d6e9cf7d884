package timeline_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
	"github.com/winddown-dev/winddown/ordering"
)

func entry() api.Pod {
	return api.Pod{GracePeriodSeconds: 30, Containers: []api.Container{{Name: "app"}, {Name: "proxy"}}}
}

func TestAResumedStopKeepsItsFirstTimes(t *testing.T) {
	p := entry()
	timeline.Record(&p, 0, ordering.Event{Container: "app", Kind: ordering.Signalled, At: time.Second, Timeout: 30 * time.Second})
	before := timeline.Snapshot(p)
	timeline.Record(&p, 10*time.Second, ordering.Event{Container: "app", Kind: ordering.Signalled, Timeout: 30 * time.Second})
	timeline.Record(&p, 10*time.Second, ordering.Event{Container: "app", Kind: ordering.Ended, At: 2 * time.Second})
	assert.Equal(t, api.Times{SignalAt: new(api.Seconds(1)), KillAt: new(api.Seconds(31)), EndAt: new(api.Seconds(12))}, p.Containers[0].Times)
	assert.Nil(t, before.Containers[0].EndAt, "later events leave a snapshot alone")
}

func TestEachContainerSaysWhyItTookThatLong(t *testing.T) {
	p := entry()
	for _, e := range []ordering.Event{
		{Container: "app", Kind: ordering.HookStarted},
		{Container: "proxy", Kind: ordering.Waiting, For: []string{"app"}},
		{Container: "app", Kind: ordering.HookEnded, At: 5 * time.Second},
		{Container: "app", Kind: ordering.Signalled, At: 5 * time.Second, Timeout: 26 * time.Second},
		{Container: "proxy", Kind: ordering.Signalled, At: 30 * time.Second, Timeout: 2 * time.Second},
		{Container: "app", Kind: ordering.Ended, At: 31 * time.Second, Killed: true},
		{Container: "proxy", Kind: ordering.Ended, At: 32 * time.Second, Killed: true},
	} {
		timeline.Record(&p, 0, e)
	}
	containers := timeline.Snapshot(p).Containers
	assert.Equal(t, "preStop took 5s; killed, as it outlived the 30s grace period", containers[0].Why)
	assert.Equal(t, "gave up waiting for app when the pod's time ran out; killed, as the 30s grace period left it only the 2s minimum", containers[1].Why)
}
