package shutdown

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/state"
)

// LastReport is the file with the report of the last shutdown.
func LastReport(stateDir string) state.File[report.Document] {
	return state.File[report.Document](filepath.Join(stateDir, "report.json"))
}

// InProgress reports whether a shutdown has begun in this boot and was not undone.
func InProgress(runDir string) bool {
	_, err := os.Stat(string(journal.FileIn(runDir)))
	return err == nil
}

func (s Settings) saveReport(ctx context.Context, j *journal.Journal) {
	if err := LastReport(s.StateDir).SaveWithin(ctx, j.Report()); err != nil {
		s.Log.Error("cannot save the report", zap.Error(err))
	}
}

func (s Settings) receiptFile() state.File[kube.Receipt] {
	return state.File[kube.Receipt](filepath.Join(s.StateDir, "receipt.json"))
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
