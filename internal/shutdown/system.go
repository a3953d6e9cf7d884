package shutdown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// systemTimeout is how long systemd gets to accept a reboot.
const systemTimeout = 30 * time.Second

// ErrCalledOff matches the error of a shutdown that was undone, and so ends no system.
var ErrCalledOff = errors.New("the shutdown was called off")

// EndSystem does what the trigger of a finished shutdown has asked to follow it. If systemd
// refuses, the shutdown is undone: a node without its pods is the worst of both.
func (m *Manager) EndSystem(ctx context.Context, j *journal.Journal) error {
	s, status := m.shutdown(), j.Status()
	switch {
	case status.Cancelled && !status.Prepared:
		return fmt.Errorf("%w, and the node is left as it was: %s", ErrCalledOff, cmp.Or(status.WhyCancelled, "somebody ran winddown resume"))
	case status.WhyCancelled != "":
		return fmt.Errorf("%w, and the kubelet gets its pods back: %s", ErrCalledOff, status.WhyCancelled)
	case s == nil || s.Journal != j || s.isCancelled():
		return ErrCalledOff
	case status.GoingDown || status.Done(api.System):
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, systemTimeout)
	defer cancel()
	err := m.host.System.End(asking, status.Then)
	s.Step("", api.System, err, "handed the "+string(status.Then)+" to systemd")
	m.settings.saveReport(ctx, j)
	if err != nil && !m.GoingDown() && !m.host.stopping(ctx) {
		m.settings.Log.Error("cannot hand over to systemd", zap.Error(err))
		s.callOff(err)
		return fmt.Errorf("systemd refused, so the kubelet gets its pods back: %w", err)
	}
	return nil
}

// LeaveToSystem leaves a finished shutdown to the system, which is going down.
func (m *Manager) LeaveToSystem(ctx context.Context) {
	if err := m.host.Fence.StopKubelet(ctx); err != nil {
		m.settings.Log.Warn("cannot end the paused kubelet", zap.Error(err))
	}
}

// GoingDown reports whether the current shutdown is the system's, and not just
// that of its pods.
func (m *Manager) GoingDown() bool {
	s := m.shutdown()
	return s != nil && s.Status().GoingDown
}
