package podstop

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/ordering"
)

// hookMemory is how long a hook counts as run, for a container that was then never
// signalled. After that it is back at work, and a new stop owes it a new hook.
const hookMemory = 10 * time.Minute

// Marks notes what must not happen to a container twice, under its ID and just before
// it happens. Unlike the journal, marks outlast their shutdown, as a container may.
type Marks struct {
	RunDir string
	Uptime func() time.Duration
	Log    *zap.Logger
}

// signalMark stands for a container's stop signal.
type signalMark struct {
	Path api.SignalPath `json:"path"`
	// Runtime is the runtime's process. Only that one knows of a signal over CRI.
	Runtime int `json:"pid,omitempty"`
	// KillAt is the uptime at which SIGKILL is due. Only a node's shutdown sets it.
	KillAt time.Duration `json:"killAt,omitempty"`
}

func (m Marks) signals() state.Marks[signalMark] {
	return state.Marks[signalMark](filepath.Join(m.RunDir, "signalled"))
}

// hooks has the uptime at which a node's shutdown began each hook.
func (m Marks) hooks() state.Marks[time.Duration] {
	return state.Marks[time.Duration](filepath.Join(m.RunDir, "hooked"))
}

func (m Marks) signalled(id string) bool {
	_, signalled := m.signals().Get(id)
	return signalled
}

func (m Marks) hookAge(id string) (age time.Duration, begun bool) {
	at, hooked := m.hooks().Get(id)
	age = m.Uptime() - at
	return age, hooked && (age < hookMemory || m.signalled(id))
}

// claimHook marks a container's hook, unless it was begun before: age ago.
func (m Marks) claimHook(id string) (age time.Duration, begun bool) {
	if age, begun := m.hookAge(id); begun {
		return age, true
	}
	if err := errors.Join(m.hooks().Drop(id), m.hooks().Claim(id, m.Uptime())); err != nil {
		m.Log.Error("cannot mark a hook", zap.Error(err))
	}
	return 0, false
}

// Begun reports whether a running container of pod has had its hook or its signal.
func (m Marks) Begun(pod inventory.Pod) bool {
	for _, c := range pod.Running {
		if _, hooked := m.hookAge(c.ID); hooked || m.signalled(c.ID) {
			return true
		}
	}
	return false
}

// IDs returns those of the containers that have a mark.
func (m Marks) IDs() []string { return slices.Concat(m.signals().Names(), m.hooks().Names()) }

// Drop forgets a container that has ended.
func (m Marks) Drop(id string) error { return errors.Join(m.signals().Drop(id), m.hooks().Drop(id)) }

// Migrate marks the signals in the journal of a release that had no marks, and
// signalled over CRI.
func (m Marks) Migrate(records []journal.Record) {
	begin := records[0].Event.(journal.Begun).Begin
	for _, r := range records {
		if e, ok := r.Event.(journal.ContainerStep); ok && !begin.Marked && e.Event.Kind == ordering.Signalled {
			mark := signalMark{Path: api.OverCRI, KillAt: begin.Uptime + r.At + e.Event.At + e.Event.Timeout}
			if err := m.signals().Claim(e.ContainerID, mark); err != nil && !errors.Is(err, fs.ErrExist) {
				m.Log.Error("cannot mark a signal", zap.Error(err))
			}
		}
	}
}
