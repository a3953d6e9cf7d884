package shutdown

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/ordering"
)

// What must not happen to a container twice is marked under its ID, just before it
// happens. Unlike the journal, marks outlast their shutdown, as a container may.

// signalMark stands for a container's stop signal.
type signalMark struct {
	Path report.SignalPath `json:"path"`
	// Runtime is the runtime's process. Only that one knows of a signal over CRI.
	Runtime int `json:"pid,omitempty"`
	// KillAt is the uptime at which SIGKILL is due. Only a node's shutdown sets it.
	KillAt time.Duration `json:"killAt,omitempty"`
}

func (n *Node) signalMarks() state.Marks[signalMark] {
	return state.Marks[signalMark](filepath.Join(n.RunDir, "signalled"))
}

// hookMarks has the uptime at which a node's shutdown began each hook.
func (n *Node) hookMarks() state.Marks[time.Duration] {
	return state.Marks[time.Duration](filepath.Join(n.RunDir, "hooked"))
}

// hookMemory is how long a hook counts as run, for a container that was then never
// signalled. After that it is back at work, and a new stop owes it a new hook.
const hookMemory = 10 * time.Minute

// claimHook marks a container's hook, unless it was begun before: age ago.
func (n *Node) claimHook(id string) (age time.Duration, begun bool) {
	marks := n.hookMarks()
	if at, hooked := marks.Get(id); hooked && n.marked(id) {
		return n.uptime() - at, true
	}
	if err := errors.Join(marks.Drop(id), marks.Claim(id, n.uptime())); err != nil {
		n.Log.Error("cannot mark a hook", zap.Error(err))
	}
	return 0, false
}

// marked reports whether winddown has begun to stop a container.
func (n *Node) marked(id string) bool {
	at, hooked := n.hookMarks().Get(id)
	_, signalled := n.signalMarks().Get(id)
	return signalled || (hooked && n.uptime()-at < hookMemory)
}

// markSignals migrates the journal of a release that had no marks, and signalled over CRI.
func (n *Node) markSignals(journal []entry) {
	for _, e := range journal {
		if e.Event == nil || e.Event.Kind != ordering.Signalled {
			continue
		}
		mark := signalMark{Path: report.OverCRI, KillAt: journal[0].Begin.Uptime + e.At + e.Event.At + e.Event.Timeout}
		if err := n.signalMarks().Claim(e.ContainerID, mark); err != nil && !errors.Is(err, fs.ErrExist) {
			n.Log.Error("cannot mark a signal", zap.Error(err))
		}
	}
}
