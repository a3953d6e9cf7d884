package shutdown

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/state"
)

// InProgress reports whether a shutdown has begun in this boot and was not undone.
func InProgress(runDir string) bool {
	_, err := os.Stat(string(journal.FileIn(runDir)))
	return err == nil
}

func (s Settings) receiptFile() state.File[nodespec.Receipt] {
	return state.File[nodespec.Receipt](filepath.Join(s.StateDir, "receipt.json"))
}

// undoFile exists from just before the Node is first changed until it is
// restored. It holds the boot's ID.
func (s Settings) undoFile() state.File[string] {
	return state.File[string](filepath.Join(s.StateDir, "undo.json"))
}

func (s Settings) owesUndo() bool {
	_, err := s.undoFile().Load()
	return !errors.Is(err, fs.ErrNotExist)
}
