package shutdown

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/state"
)

// KeptReports is how many a node keeps.
const KeptReports = 10

// LastReport is the file with the report of the last shutdown.
func LastReport(stateDir string) state.File[api.Document] { return reportFile(stateDir, 1) }

// reportFile goes by a number and not by a time, since a node's clock may be set back.
func reportFile(stateDir string, number int) state.File[api.Document] {
	name := "report.json"
	if number > 1 {
		name = fmt.Sprintf("report.%d.json", number)
	}
	return state.File[api.Document](filepath.Join(stateDir, name))
}

// Kept is a report on disk, or why it cannot be read.
type Kept struct {
	api.Document
	Err error
}

// Reports returns those that the node has kept, the last one first.
func Reports(stateDir string) (kept []Kept) {
	for number := 1; number <= KeptReports; number++ {
		file := reportFile(stateDir, number)
		doc, err := file.Load()
		if invalid := doc.CheckShutdown(); err == nil && invalid != nil {
			err = fmt.Errorf("%s: %w", file, invalid)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			kept = append(kept, Kept{doc, err})
		}
	}
	return kept
}

func (s Settings) saveReport(ctx context.Context, j *journal.Journal) {
	doc := j.Report()
	if err := errors.Join(s.shelveEarlier(ctx, doc.Shutdown), LastReport(s.StateDir).SaveWithin(ctx, doc)); err != nil {
		s.Log.Error("cannot save the report", zap.Error(err))
	}
}

// shelveEarlier moves every report one number up, if the last one is not of this shutdown.
// It only renames, which takes no room on a full disk.
func (s Settings) shelveEarlier(ctx context.Context, this *api.Shutdown) error {
	last, err := state.File[struct{ Shutdown api.Shutdown }](LastReport(s.StateDir)).LoadWithin(ctx)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, state.ErrHung) || last.Shutdown.StartedAt.Equal(this.StartedAt) {
		return nil
	}
	return state.Do(ctx, filepath.Clean(s.StateDir), func() error {
		for number := KeptReports; number > 1; number-- {
			if err := os.Rename(string(reportFile(s.StateDir, number-1)), string(reportFile(s.StateDir, number))); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return nil
	})
}
