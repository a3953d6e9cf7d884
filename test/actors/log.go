package actors

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/fakecri"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/test/invariants"
)

// What containers write down.
const (
	Start      = "start"
	Hook       = "hook"
	HookDone   = "hook-done"
	Term       = "signal:15"
	Quit       = "signal:3"
	Exit       = "exit"
	Begin      = "begin"
	HandedOver = "handed-over"
	Undo       = "undo"
	Served     = "served"
	Failed     = "failed"
	// Last stands for the last sign of life of a container that was signalled and
	// has not exited. Once it is gone, that is when it was killed.
	Last = "alive"
)

// Entry is something that a container saw.
type Entry struct {
	At              time.Time
	Container, What string
}

// Log is what the containers of a pod saw, in order.
type Log []Entry

// ParseLog reads the test workload's log.
func ParseLog(text string) Log {
	var log Log
	for line := range strings.Lines(text) {
		var e Entry
		var micros int64
		if _, err := fmt.Sscanln(line, &micros, &e.Container, &e.What); err != nil || !strings.HasSuffix(line, "\n") {
			continue // it is being written
		}
		e.At = time.UnixMicro(micros)
		if e.What == Last || e.What == Exit {
			log = slices.DeleteFunc(log, func(old Entry) bool { return old.Container == e.Container && old.What == Last })
		}
		log = append(log, e)
	}
	return log
}

// EmbeddedLog returns the log of a pod in the embedded runtime.
func EmbeddedLog(r *fakecri.Runtime, pod string) Log {
	var log Log
	for _, h := range r.Log(pod) {
		what := map[ordering.EventKind]string{ordering.HookStarted: Hook, ordering.Signalled: Term, ordering.Ended: Exit}[h.Kind]
		if h.Killed {
			what = Last
		}
		log = append(log, Entry{h.At, h.Container, what})
	}
	return log
}

// Only returns the entries of some kinds, each as "container what".
func (l Log) Only(whats ...string) []string {
	var lines []string
	for _, e := range l {
		if slices.Contains(whats, e.What) {
			lines = append(lines, e.Container+" "+e.What)
		}
	}
	return lines
}

// Has reports whether the container saw that.
func (l Log) Has(container, what string) bool {
	return slices.Contains(l.Only(what), container+" "+what)
}

// At returns when the container first saw that.
func (l Log) At(tb testing.TB, container, what string) time.Time {
	tb.Helper()
	i := slices.IndexFunc(l, func(e Entry) bool { return e.Container == container && e.What == what })
	require.GreaterOrEqual(tb, i, 0, "%s never saw %q in %v", container, what, l)
	return l[i].At
}

// Since returns the entries after t.
func (l Log) Since(t time.Time) Log {
	return slices.DeleteFunc(slices.Clone(l), func(e Entry) bool { return e.At.Before(t) })
}

// Events returns the steps of a stop that was asked for at t0, as the checker takes them.
func (l Log) Events(t0 time.Time) (events []ordering.Event) {
	kinds := map[string]ordering.EventKind{Hook: ordering.HookStarted, Term: ordering.Signalled, Quit: ordering.Signalled, Exit: ordering.Ended, Last: ordering.Ended}
	for _, e := range l.Since(t0) {
		if kind, ok := kinds[e.What]; ok {
			events = append(events, ordering.Event{Container: e.Container, Kind: kind, At: e.At.Sub(t0), Killed: e.What == Last})
		}
	}
	return events
}

// HeartbeatSlack is how long before it was killed a container may have last logged.
const HeartbeatSlack = 500 * time.Millisecond

// Verify checks the log of pod's stop, which was asked for at t0: each hook ran
// once, and winddown kept its promises on order and grace.
func (l Log) Verify(tb testing.TB, pod *corev1.Pod, t0 time.Time) {
	tb.Helper()
	l = l.Since(t0)
	assert.NoError(tb, invariants.Check(podspec.StrictGraph(pod), l.Events(t0), HeartbeatSlack), "pod %s: %v", pod.Name, l)
	assert.Empty(tb, l.Only(Start), "a container of %s was restarted", pod.Name)
	for c := range podspec.Containers(pod) {
		if hook := podspec.PreStop(c); hook != nil && hook.Sleep == nil {
			assert.True(tb, l.Has(c.Name, Hook), "the hook of %s/%s did not run", pod.Name, c.Name)
		}
	}
}
