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

// listeners are the agent's TCP port and its control socket, which an observer may lack.
type listeners struct {
	*core
	tcp, control net.Listener
	enforcerLock *os.File
}

func socketIn(runDir string) string { return filepath.Join(runDir, "agent.sock") }

func (l *listeners) listen() (err error) {
	// The directories are made first, or another user could make them after the check.
	for _, dir := range []string{l.settings.RunDir, l.settings.StateDir} {
		_ = os.MkdirAll(dir, 0o700) // whatever then cannot write there says so
		if err := trust.IfPresent(dir); err != nil {
			return err
		}
	}
	if l.settings.Mode == config.Enforce {
		if l.enforcerLock, err = lockEnforcer(l.settings.RunDir); err != nil {
			return err
		}
	}
	if l.tcp, err = net.Listen("tcp", l.settings.Listen); errors.Is(err, syscall.EADDRINUSE) && l.enforcerLock != nil {
		// Any user can take the port, and that must not cost the node its shutdown.
		l.log.Error("serving on another port", zap.Error(err))
		l.tcp, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return err
	}
	l.control, err = listenControl(l.settings.RunDir, l.enforcerLock != nil)
	if err != nil && l.enforcerLock == nil { // an observer is useful without it
		l.log.Warn("running without a control socket", zap.Error(err))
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

func (l *listeners) close() {
	for _, listener := range []net.Listener{l.tcp, l.control} {
		if listener != nil {
			_ = listener.Close() // serving may have closed it already
		}
	}
	if l.enforcerLock != nil {
		_ = l.enforcerLock.Close()
	}
}
