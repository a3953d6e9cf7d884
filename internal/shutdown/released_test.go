package shutdown

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/state"
)

const released = "../../test/testdata/state-260dac6/"

// stored returns the data of a state file, or of a line of one, without decoding it.
func stored(t *testing.T, text []byte) string {
	var envelope struct{ Data json.RawMessage }
	require.NoError(t, json.Unmarshal(text, &envelope))
	return string(envelope.Data)
}

// assertWhole encodes again what was loaded, so that any value that was lost shows.
func assertWhole[T any](t *testing.T, file state.File[T]) {
	value, err := file.Load()
	require.NoError(t, err)
	again, err := json.Marshal(value)
	require.NoError(t, err)
	text, err := os.ReadFile(string(file))
	require.NoError(t, err)
	assert.JSONEq(t, stored(t, text), string(again), file)
}

func TestTheStateOfAnEarlierReleaseOpensWhole(t *testing.T) {
	during, after := Settings{StateDir: released + "during/state"}, Settings{StateDir: released + "after/state"}
	assertWhole(t, LastReport(during.StateDir))
	assertWhole(t, LastReport(after.StateDir))
	assertWhole(t, during.undoFile())
	assertWhole(t, after.receiptFile())

	file := journal.FileIn(released + "after/run")
	records, err := file.Load()
	require.NoError(t, err)
	text, err := os.ReadFile(string(file))
	require.NoError(t, err)
	lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
	require.Len(t, records, len(lines))
	for i, record := range records {
		again, err := json.Marshal(record)
		require.NoError(t, err)
		assert.JSONEq(t, stored(t, lines[i]), string(again))
	}

	// The journal folds into the very report that the release made of it.
	j, err := journal.Replay(records, 0, nil, zap.NewNop())
	require.NoError(t, err)
	want, err := LastReport(after.StateDir).Load()
	require.NoError(t, err)
	assert.Equal(t, want, j.Report())
	assert.Equal(t, Trigger{Cause: api.Command, Budget: 2 * time.Minute, Hold: 10 * time.Minute}, j.Status().Trigger)
	assert.True(t, j.Pod("40bea7b0-a501-4d55-beef-820f7445ac0a").Untouched)
	assert.Equal(t, -105953261*time.Nanosecond, *j.Pod("d0e605de-cf3a-4853-bd74-2bd4e9ca26fb").DeletedAt)
}
