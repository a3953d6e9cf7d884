package shutdown

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/test/actors"
)

// published is what an API server keeps of a shutdown. Each write takes delay.
type published struct {
	excerpt string
	events  map[string]string // by ID
	delay   time.Duration
}

func (l *life) publishing(ctx context.Context, effect func()) error {
	var delay time.Duration
	l.do(func() { delay = l.published.delay })
	if delay > 0 && !clock.Sleep(ctx, delay) {
		return kube.ErrUnreachable
	}
	l.do(effect)
	return nil
}

func (l *life) WriteReport(ctx context.Context, text string, keep func(string) bool) error {
	return l.publishing(ctx, func() {
		if !keep(l.published.excerpt) {
			l.published.excerpt = text
		}
	})
}

func (l *life) WriteEvent(ctx context.Context, e kube.Event) error {
	return l.publishing(ctx, func() { l.published.events[e.ID] = e.Reason + " " + e.Pod.Name })
}

func (w *world) onTheNode() (doc api.Document, events []string) {
	w.do(func() {
		events = slices.Sorted(maps.Values(w.published.events))
		if e, err := api.ParseExcerpt(w.published.excerpt); err == nil {
			doc, err = e.Document()
			assert.NoError(w.t, err)
		}
	})
	return doc, events
}

func (w *world) observeLog() (containers func() []string) {
	core, logs := observer.New(zap.InfoLevel)
	w.reconfigure(func(s *Settings) { s.Log = zap.New(core) })
	return func() (lines []string) {
		for _, e := range logs.FilterMessageSnippet("a container was").All() {
			lines = append(lines, fmt.Sprintf("%s: %s: %s %s", e.Level, e.Message, e.ContextMap()["pod"], e.ContextMap()["container"]))
		}
		return lines
	}
}

func TestEachContainerThatWasCutShortIsLoggedAndGetsAnEvent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		logged := w.observeLog()
		w.run(actors.Pod("brief", 3, actors.Main("app", "never")))
		w.run(actors.Pod("long", 60, actors.Main("app", "never")))
		w.run(plain("ReplicaSet", "web", "1s"))
		doc := w.shutDown(20 * time.Second)

		excerpt, events := w.onTheNode()
		assert.Equal(t, api.Summary{
			Cause: api.Command, Outcome: api.Partial, StartedAt: doc.Shutdown.StartedAt, Seconds: doc.Seconds,
			Tally: api.Tally{Pods: 3, Killed: 1, LeftRunning: 1}, Harm: []api.HarmID{api.HarmKilled, api.HarmLeftRunning},
		}, excerpt.Summary())
		assert.Equal(t, []string{"KilledAtDeadline brief", "LeftRunning long", "NodeShutdown ", "ShutdownCausedHarm "}, events)
		assert.ElementsMatch(t, []string{"warn: a container was killed: default/brief app", "error: a container was left running: default/long app"}, logged())

		time.Sleep(time.Minute)
		assert.Equal(t, []string{"warn: a container was killed: default/long app"}, logged()[2:])
		require.NoError(t, Publish(t.Context(), w.host.Cluster, w.manager.Current().Report()))
		_, events = w.onTheNode()
		assert.Equal(t, []string{"KilledAtDeadline brief", "KilledAtDeadline long", "LeftRunning long", "NodeShutdown ", "ShutdownCausedHarm "}, events)
	})
}

func TestAPodThatACancelledShutdownNeverReachedGetsNoEvent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		logged := w.observeLog()
		w.run(plain("ReplicaSet", "slow", "10s"))
		w.run(plain("DaemonSet", "logs", "0s"))
		w.begin(api.Command, budget)
		time.Sleep(5 * time.Second)
		<-w.manager.Cancel()
		doc, events := w.onTheNode()
		assert.Equal(t, api.Cancelled, doc.Shutdown.Outcome)
		assert.Empty(t, events)
		assert.Empty(t, logged())
	})
}

func TestPublishingNeverHoldsAShutdownUpForLong(t *testing.T) {
	for name, c := range map[string]struct {
		receipt error
		costs   time.Duration
	}{"the server is gone": {kube.ErrUnreachable, 0}, "it hangs after the receipt": {nil, publishTimeout}} {
		t.Run(name, func(t *testing.T) {
			onPath(t, api.Direct, func(t *testing.T, w *world) {
				w.run(actors.Pod("brief", 3, actors.Main("app", "never")))
				w.fault("receipt", c.receipt)
				w.do(func() { w.published.delay = time.Hour })
				doc := w.shutDown(budget)
				assert.InDelta(t, (doc.Seconds.Duration() + c.costs).Seconds(), time.Since(doc.Shutdown.StartedAt).Seconds(), 0.01)

				w.do(func() { w.published.delay = 0 })
				saved, err := LastReport(w.settings.StateDir).Load()
				require.NoError(t, err)
				require.NoError(t, Publish(t.Context(), w.host.Cluster, saved))
				excerpt, events := w.onTheNode()
				assert.Equal(t, saved, excerpt)
				assert.Equal(t, []string{"KilledAtDeadline brief", "NodeShutdown ", "ShutdownCausedHarm "}, events)
			})
		})
	}
}

func TestWhatTheNodeHasIsNotReplacedByLess(t *testing.T) {
	now := time.Now().UTC()
	of := func(ago time.Duration, outcome api.Outcome, seconds api.Seconds) api.Document {
		return api.Document{Seconds: seconds, Shutdown: &api.Shutdown{StartedAt: now.Add(-ago), Outcome: outcome}}
	}
	ours := of(time.Hour, api.Unfinished, 5)
	for name, c := range map[string]struct {
		present api.Document
		stays   bool
	}{
		"an earlier shutdown":             {of(2*time.Hour, api.Complete, 9), false},
		"an earlier moment":               {of(time.Hour, api.Unfinished, 1), false},
		"a later moment":                  {of(time.Hour, api.Unfinished, 6), true},
		"its end":                         {of(time.Hour, api.Complete, 5), true},
		"one that the disk has lost":      {of(time.Minute, api.Complete, 1), true},
		"one from before a clock's reset": {of(-time.Hour, api.Complete, 1), false},
	} {
		assert.Equal(t, c.stays, supersedes(api.ExcerptOf(c.present), ours.Summary()), name)
	}
	assert.False(t, supersedes("{", ours.Summary()))
}

func TestANodeKeepsItsLastTenReports(t *testing.T) {
	onPath(t, api.Direct, func(t *testing.T, w *world) {
		earlier, err := os.ReadFile(string(LastReport(released + "after/state")))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(string(LastReport(w.settings.StateDir)), earlier, 0o600))
		want := []time.Time{Reports(w.settings.StateDir)[0].Shutdown.StartedAt}
		for range KeptReports + 2 {
			want = slices.Insert(want, 0, w.shutDown(budget).Shutdown.StartedAt)
			<-w.manager.Cancel()
			time.Sleep(time.Minute)
			var got []time.Time
			for _, kept := range Reports(w.settings.StateDir) {
				require.NoError(t, kept.Err)
				got = append(got, kept.Shutdown.StartedAt)
			}
			require.Equal(t, want[:min(len(want), KeptReports)], got)
		}
		files, err := filepath.Glob(w.settings.StateDir + "/report*")
		require.NoError(t, err)
		assert.Len(t, files, KeptReports)
	})
}
