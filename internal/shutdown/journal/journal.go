// Package journal records a shutdown as a list of events, and folds them into the state
// that its steps go by. Replaying the file after a crash gives the same state, so every
// step can run again.
//
// It touches only journal.jsonl.
package journal

import (
	"errors"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
	"github.com/winddown-dev/winddown/internal/state"
)

// FileIn returns the journal's file.
func FileIn(runDir string) state.Journal[Record] {
	return state.Journal[Record](filepath.Join(runDir, "journal.jsonl"))
}

// Journal is that of one shutdown, or of one stop of some pods. Its times count from
// their start.
type Journal struct {
	start time.Time
	log   *zap.Logger
	done  chan struct{}

	mu    sync.Mutex
	store func(Record) error // nil if there is no file
	state folded
}

// New returns an empty journal that starts now. store may be nil.
func New(store func(Record) error, log *zap.Logger) *Journal {
	return &Journal{start: time.Now(), store: store, log: log, done: make(chan struct{}), state: newFolded()}
}

// Replay returns the journal that records were written to, earlier in this boot.
func Replay(records []Record, uptime time.Duration, store func(Record) error, log *zap.Logger) (*Journal, error) {
	j := New(store, log)
	for i, r := range records {
		if begun, ok := r.Event.(Begun); i == 0 && !ok {
			break
		} else if i == 0 {
			j.start = j.start.Add(begun.Begin.Uptime - uptime)
		}
		j.state.fold(r)
	}
	if j.state.doc.Shutdown == nil {
		return nil, errors.New("it does not begin with a trigger")
	}
	return j, nil
}

// Now is the time since the start.
func (j *Journal) Now() time.Duration { return time.Since(j.start) }

// At converts a time of the journal's.
func (j *Journal) At(d time.Duration) time.Time { return j.start.Add(d) }

// Write records an event that happens now.
func (j *Journal) Write(e Event) { j.WriteAt(j.Now(), e) }

// WriteAt goes on without the file if it must: a full disk is no reason to leave pods
// to be killed.
func (j *Journal) WriteAt(at time.Duration, e Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.store != nil {
		if err := j.store(Record{at, e}); err != nil {
			j.log.Error("cannot write the journal", zap.Error(err))
		}
	}
	j.state.fold(Record{at, e})
}

// WritePlan adds the pods of a plan, whose times are then shown beside what happens.
func (j *Journal) WritePlan(plan api.Document) {
	waited := api.SecondsOf(j.Status().Waited.Truncate(100 * time.Millisecond)) // a plan begins where the wait has ended
	e := Admitted{Pods: []api.Pod{}, Planned: new(plan.Seconds + waited), Findings: plan.Findings}
	for _, p := range plan.Pods {
		e.Pods = append(e.Pods, timeline.Awaiting(p, waited))
	}
	j.Write(e)
}

// Detach keeps later events out of the file, which may be another shutdown's by then.
func (j *Journal) Detach() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.store = nil
}
