package journal

import (
	"context"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
)

// Finish tells whoever follows the journal that the work is over.
func (j *Journal) Finish() { close(j.done) }

// Done closes with Finish.
func (j *Journal) Done() <-chan struct{} { return j.done }

// Finished reports whether Done has closed.
func (j *Journal) Finished() bool { return clock.Closed(j.done) }

// Report returns what has happened so far.
func (j *Journal) Report() api.Document {
	j.mu.Lock()
	defer j.mu.Unlock()
	doc := j.state.doc
	doc.Waves, doc.Findings, doc.Pods = slices.Clone(doc.Waves), slices.Clone(doc.Findings), make([]api.Pod, len(j.state.order))
	if doc.Shutdown != nil {
		doc.Shutdown = new(*doc.Shutdown)
	}
	if j.state.running() && !j.Finished() {
		doc.Seconds = max(doc.Seconds, api.SecondsOf(j.Now()))
	}
	for i, uid := range j.state.order {
		if doc.Pods[i] = timeline.Snapshot(j.state.pods[uid].Pod); j.state.running() {
			doc.Seconds = max(doc.Seconds, doc.Pods[i].Seconds)
		}
	}
	if doc.Shutdown != nil {
		doc.Shutdown.Harm = slices.Concat(doc.Shutdown.Harm, harmToContainers(doc))
	}
	return doc
}

// Follow calls each with a report a few times a second, and with the final one,
// unless ctx ends or each returns false.
func (j *Journal) Follow(ctx context.Context, each func(api.Document) bool) {
	for {
		if finished := j.Finished(); !each(j.Report()) || finished {
			return
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-j.done:
		case <-ctx.Done():
			return
		}
	}
}
