package handover

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/state"
)

// forgetAfter is how long a pod has to come back to this node.
const forgetAfter = 7 * 24 * time.Hour

// record stands from a handover's begin until its undo. It goes by the pod's
// name, so that it holds for a replacement too.
type record struct {
	Pod         string    `json:"pod"`
	ContainerID string    `json:"containerID"`
	Since       time.Time `json:"since"`
	// Uptime is Since on a clock that nobody sets.
	Uptime time.Duration `json:"uptime,omitempty"`
	// Begun means that begin has succeeded.
	Begun bool `json:"begun,omitempty"`
	// Undoing means that undo was tried, so that a new stop has to begin again.
	Undoing     bool      `json:"undoing,omitempty"`
	CancelledAt time.Time `json:"cancelledAt,omitzero"`
}

func (r Runner) dir() string { return filepath.Join(r.StateDir, "handovers") }

// file is one for each pod, as the agent and "winddown stop" both write them.
func (h *Handover) file() state.File[record] {
	return state.File[record](filepath.Join(h.runner.dir(), fmt.Sprintf("%x.json", sha256.Sum256([]byte(podspec.Key(h.pod.Spec))))))
}

func (h *Handover) record() (record, bool) {
	r, err := h.file().Load()
	return r, err == nil
}

func (h *Handover) save(r record) {
	if err := h.file().Save(r); err != nil {
		h.runner.Log.Error("cannot note that a handover needs undoing", zap.Error(err))
	}
}

// Prune forgets the handovers of pods that never came back.
func (r Runner) Prune() {
	entries, _ := os.ReadDir(r.dir()) // there may never have been one
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > forgetAfter {
			_ = os.Remove(filepath.Join(r.dir(), entry.Name())) // the next time will do
		}
	}
}
