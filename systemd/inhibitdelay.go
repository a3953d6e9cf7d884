package systemd

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
)

// runtimeDropIn is gone after a reboot, and an installed file of its name hides it.
const runtimeDropIn = "/run/systemd/logind.conf.d/zz-winddown.conf"

// RaiseInhibitDelay sets logind's limit until the next boot, for a winddown that
// has no drop-in installed. logind reads it soon after, and may prefer another file.
func (m *Manager) RaiseInhibitDelay(ctx context.Context, limit time.Duration) error {
	text := fmt.Sprintf("[Login]\nInhibitDelayMaxSec=%.0f\n", limit.Seconds())
	if current, _ := os.ReadFile(runtimeDropIn); string(current) == text {
		return nil
	}
	if err := os.WriteFile(runtimeDropIn, []byte(text), 0o644); err != nil { //nolint:gosec // as readable as any of logind's settings
		return fmt.Errorf("raise logind's limit: %w", err)
	}
	err := m.do(ctx, "reload logind", func(ctx context.Context, conn *sd.Conn) error {
		return conn.KillUnitWithTarget(ctx, "systemd-logind.service", sd.Main, int32(syscall.SIGHUP))
	})
	if err != nil {
		_ = os.Remove(runtimeDropIn) // so that the next call tries again
	}
	return err
}
