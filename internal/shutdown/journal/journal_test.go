package journal

import (
	"encoding/json"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/ordering"
)

var reboot = Trigger{Cause: api.Reboot, Then: api.Reboot, Returns: true, Wait: 15 * time.Minute, Budget: 17 * time.Minute}

func TestEachKindOfEventIsReadBackAsItWasWritten(t *testing.T) {
	written := map[string]bool{}
	for _, event := range []Event{
		Begun{Beginning{Trigger: reboot}},
		Joined{reboot},
		Cancelled{Cancelled: true},
		Concluded{api.Cancelled},
		Admitted{Pods: []api.Pod{}, Planned: new(api.Seconds(1))},
		Fenced{Deleted: map[string]time.Duration{"a": 1}},
		WaveTimed{},
		StepTaken{Pod: "a"},
		Reached{Pod: "a"},
		Settled{Pod: "a"},
		ContainerStep{Event: ordering.Event{Kind: ordering.Ended}},
		SignalSent{},
		ExitRecorded{},
		Harmed{},
		Awaited{},
		Extended{time.Second},
		Prepared{},
	} {
		text, err := json.Marshal(Record{time.Second, event})
		require.NoError(t, err)
		var read Record
		require.NoError(t, json.Unmarshal(text, &read))
		assert.Equal(t, Record{time.Second, event}, read)

		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(text, &fields))
		for key := range fields {
			if kinds[key] != nil {
				written[key] = true
				decoded, _ := kinds[key](text)
				assert.IsType(t, event, decoded, "another kind has the key %q", key)
			}
		}
	}
	assert.Len(t, written, len(kinds))
}

func TestAReplayGoesOnFromTheOriginalStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var records []Record
		j := New(func(r Record) error { records = append(records, r); return nil }, zap.NewNop())
		j.Write(Begun{Beginning{Trigger: reboot, Uptime: time.Hour}})
		time.Sleep(time.Minute)
		j.Write(Prepared{Prepared: true})
		j.Step("", api.Announce, nil, "")
		assert.Equal(t, 3*time.Minute, j.Status().Budget, "what is left of the wait is not for stopping")

		replayed, err := Replay(append(records, Record{At: time.Minute}), time.Hour+j.Now(), nil, zap.NewNop())
		require.NoError(t, err, "a kind of a later release is passed over")
		assert.Equal(t, j.Status(), replayed.Status())
		assert.Equal(t, j.Report(), replayed.Report())

		_, err = Replay(records[1:], time.Hour, nil, zap.NewNop())
		assert.ErrorContains(t, err, "does not begin with a trigger")
	})
}

func TestARebootThatTheSystemHasJoinedCannotBeCalledOffForHarm(t *testing.T) {
	j := New(func(Record) error { return syscall.ENOSPC }, zap.NewNop())
	j.WriteAt(0, Begun{Beginning{Trigger: reboot}})
	require.True(t, j.Status().IsOptional())
	j.WriteAt(time.Minute, Joined{Trigger{Cause: api.Logind, GoingDown: true, Budget: 2 * time.Minute}})
	j.WriteAt(time.Minute, Extended{time.Hour})
	j.WriteAt(time.Minute, Cancelled{Cancelled: true, IfOptional: true})
	status := j.Status()
	assert.False(t, status.Cancelled)
	assert.False(t, status.Returns, "it has become a power-off")
	assert.Equal(t, 3*time.Minute, status.Budget)
}
