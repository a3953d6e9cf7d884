package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/node/trust"
)

func socketIn(runDir string) string { return filepath.Join(runDir, "agent.sock") }

func (a *Agent) listen() (err error) {
	// The directories are made first, or another user could make them after the check.
	for _, dir := range []string{a.settings.RunDir, a.settings.StateDir} {
		_ = os.MkdirAll(dir, 0o700) // whatever then cannot write there says so
		if err := trust.IfPresent(dir); err != nil {
			return err
		}
	}
	if a.settings.Mode == config.Enforce {
		if a.enforcerLock, err = lockEnforcer(a.settings.RunDir); err != nil {
			return err
		}
	}
	if a.tcp, err = net.Listen("tcp", a.settings.Listen); errors.Is(err, syscall.EADDRINUSE) && a.enforcerLock != nil {
		// Any user can take the port, and that must not cost the node its shutdown.
		a.log.Error("serving on another port", zap.Error(err))
		a.tcp, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return err
	}
	a.control, err = listenControl(a.settings.RunDir, a.enforcerLock != nil)
	if err != nil && a.enforcerLock == nil { // an observer is useful without it
		a.log.Warn("running without a control socket", zap.Error(err))
		return nil
	}
	return err
}

// lockEnforcer keeps two agents on one host from both enforcing.
func lockEnforcer(runDir string) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(runDir, "enforcer.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another agent enforces on this node: lock %s: %w", f.Name(), err), f.Close())
	}
	return f, nil
}

// listenControl makes a socket that only the agent's own user can reach. An
// enforcer takes it over from an observer, and never the other way round.
func listenControl(runDir string, enforcer bool) (net.Listener, error) {
	path := socketIn(runDir)
	if conn, err := net.Dial("unix", path); err == nil {
		_ = conn.Close()
		if !enforcer {
			return nil, fmt.Errorf("another agent listens on %s", path)
		}
	}
	// It is made in a private directory, so that it is never open to others.
	dir, err := os.MkdirTemp(runDir, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	private := filepath.Join(dir, "s")
	l, err := net.Listen("unix", private)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(private, 0o600), os.Rename(private, path)); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (a *Agent) closeListeners() {
	for _, l := range []net.Listener{a.tcp, a.control} {
		if l != nil {
			_ = l.Close() // serving may have closed it already
		}
	}
	if a.enforcerLock != nil {
		_ = a.enforcerLock.Close()
	}
}
