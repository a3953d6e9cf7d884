package state

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFile(t *testing.T) {
	f := File[[]int](filepath.Join(t.TempDir(), "new", "f.json"))
	_, err := f.Load()
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, f.Save([]int{1}))
	got, err := f.Load()
	require.NoError(t, err)
	assert.Equal(t, []int{1}, got)
	info, err := os.Stat(string(f))
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())

	require.NoError(t, os.WriteFile(string(f), []byte(`{"version": 2, "data": "other"}`), 0o600))
	_, err = f.Load()
	require.ErrorContains(t, err, "f.json: format version 2, but this release reads version 1")
}

func TestJournalGoesOnAfterATornEntry(t *testing.T) {
	j := Journal[string](filepath.Join(t.TempDir(), "j"))
	require.NoError(t, j.Append("whole"))
	require.NoError(t, j.Append("torn"))
	info, err := os.Stat(string(j))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(string(j), info.Size()-3))
	require.NoError(t, j.Append("later"))

	entries, err := j.Load()
	require.NoError(t, err)
	assert.Equal(t, []string{"whole", "later"}, entries)
}

func TestAMarkIsClaimedOnceAndCountsEvenIfUnreadable(t *testing.T) {
	m := Marks[int](filepath.Join(t.TempDir(), "new"))
	require.NoError(t, m.Claim("a", 1))
	require.ErrorIs(t, m.Claim("a", 2), fs.ErrExist)
	require.NoError(t, os.Symlink(`{"version": 2, "data": 3}`, m.path("later")))
	for name, want := range map[string]int{"a": 1, "later": 0} {
		got, there := m.Get(name)
		assert.True(t, there)
		assert.Equal(t, want, got)
	}
	require.NoError(t, m.Drop("a"))
	assert.Equal(t, []string{"later"}, m.Names())
}
