package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/google/renameio/v2"
)

const (
	runtimeDropIns = "/run/systemd/logind.conf.d"
	// ownSuffix ends the name of the drop-in that winddown writes.
	ownSuffix = ".winddown.conf"
)

// RaiseInhibitDelay has logind allow at least limit until the next boot, and never
// less than the node's own files set. logind applies the change soon after.
func (m *Manager) RaiseInhibitDelay(ctx context.Context, limit time.Duration) error {
	logind, err := DialLogind(ctx, m.Address)
	if err != nil {
		return err
	}
	defer logind.Close()
	live, err := logind.Limit(ctx)
	if err != nil {
		return err
	}
	return m.RaiseInhibitDelayIn(ctx, "/", limit, live)
}

// RaiseInhibitDelayIn is RaiseInhibitDelay for a caller that knows logind's live
// limit and reads the node's files below root. Such a caller, as in a pod, needs
// the node's /run/systemd/logind.conf.d mounted at that same path.
func (m *Manager) RaiseInhibitDelayIn(ctx context.Context, root string, limit, live time.Duration) error {
	configured, err := writeInhibitDelay(root, runtimeDropIns, limit, live)
	if err != nil {
		return fmt.Errorf("raise logind's limit: %w", err)
	} else if configured <= live {
		return nil
	}
	return m.do(ctx, "reload logind", func(ctx context.Context, conn *sd.Conn) error {
		return conn.KillUnitWithTarget(ctx, "systemd-logind.service", sd.Main, int32(syscall.SIGHUP))
	})
}

// writeInhibitDelay keeps a drop-in in dir while the other files allow too little,
// and returns the limit that all files then set. The drop-in sorts right after the
// one that it overrides, so that a later one, such as the kubelet's, still wins.
func writeInhibitDelay(root, dir string, limit, live time.Duration) (time.Duration, error) {
	file, overridden, err := lastInhibitDelay(root, ownSuffix)
	if err != nil {
		return 0, err
	}
	var keep string
	if overridden < limit {
		keep = filepath.Join(dir, "00"+ownSuffix)
		if strings.HasSuffix(filepath.Dir(file), ".d") {
			keep = filepath.Join(dir, filepath.Base(file)+ownSuffix)
		}
		// A kubelet that found the live limit sufficient has written no file for it.
		text := fmt.Sprintf("[Login]\nInhibitDelayMaxSec=%d\n", (max(limit, live)+time.Second-1)/time.Second)
		if current, _ := os.ReadFile(keep); string(current) != text {
			//nolint:gosec // as readable as any of logind's settings
			if err := errors.Join(os.MkdirAll(dir, 0o755), renameio.WriteFile(keep, []byte(text), 0o644, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o644))); err != nil {
				return 0, err
			}
		}
	}
	own, _ := filepath.Glob(filepath.Join(dir, "*"+ownSuffix)) // fails only on a malformed pattern
	for _, path := range own {
		if path != keep {
			if err := os.Remove(path); err != nil {
				return 0, err
			}
		}
	}
	_, configured, err := lastInhibitDelay(root)
	return configured, err
}

// lastInhibitDelay returns the setting that wins among the files whose names have
// none of these endings, or zero values if none sets it.
func lastInhibitDelay(root string, except ...string) (file string, limit time.Duration, err error) {
	all, err := Assignments(root, "logind.conf")
	for _, a := range all {
		span, counts := a.TimeSpan()
		for _, ending := range except {
			counts = counts && !strings.HasSuffix(a.File, ending)
		}
		if counts && a.Section == "Login" && a.Key == "InhibitDelayMaxSec" {
			file, limit = a.File, min(span, longestLimit)
		}
	}
	return file, limit, err
}
