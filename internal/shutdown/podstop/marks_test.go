package podstop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/state"
)

func TestTheMarksOfAnEarlierReleaseAreRead(t *testing.T) {
	marks := Marks{RunDir: "../../../test/testdata/state-260dac6/during/run"}
	require.NotEmpty(t, marks.signals().Names())
	require.NotEmpty(t, marks.hooks().Names())
	assertWhole(t, marks.signals())
	assertWhole(t, marks.hooks())
}

func assertWhole[T any](t *testing.T, marks state.Marks[T]) {
	for _, id := range marks.Names() {
		value, _ := marks.Get(id)
		again, err := json.Marshal(value)
		require.NoError(t, err)
		text, err := os.Readlink(filepath.Join(string(marks), id))
		require.NoError(t, err)
		assert.JSONEq(t, text, `{"version": 1, "data": `+string(again)+`}`)
	}
}
