package shutdown

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"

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

// noteUndo does not hold a shutdown up for a disk that fails.
func (s Settings) noteUndo(ctx context.Context, bootID string) {
	if err := s.undoFile().SaveWithin(ctx, bootID); err != nil {
		s.Log.Error("cannot note that the node needs restoring", zap.Error(err))
	}
}

func (s Settings) owesUndo() bool {
	_, err := s.undoFile().Load()
	return !errors.Is(err, fs.ErrNotExist)
}
