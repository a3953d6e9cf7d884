package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
)

// Outside a unit, the functions in this file do nothing.

// Ready tells the service manager that start-up is over.
func Ready() error { return notify(daemon.SdNotifyReady) }

// Status sets the line that "systemctl status" shows.
func Status(line string) error { return notify("STATUS=" + line) }

func notify(message string) error {
	if _, err := daemon.SdNotify(false, message); err != nil {
		return fmt.Errorf("notify systemd: %w", err)
	}
	return nil
}

// Watchdog pets the unit's watchdog for as long as healthy says so, until ctx ends.
func Watchdog(ctx context.Context, healthy func() bool) error {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil || timeout == 0 {
		return err
	}
	for {
		if healthy() {
			_ = notify(daemon.SdNotifyWatchdog) // three more tries come before the timeout
		}
		select {
		case <-time.After(timeout / 4):
		case <-ctx.Done():
			return nil
		}
	}
}

// StoreFile has the service manager keep a copy of f, and pass it to the unit's
// next process.
func StoreFile(name string, f *os.File) error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	if err == nil {
		err = syscall.Sendmsg(fd, []byte("FDSTORE=1\nFDNAME="+name), syscall.UnixRights(int(f.Fd())), &syscall.SockaddrUnix{Name: socket}, 0)
		err = errors.Join(err, syscall.Close(fd))
	}
	if err != nil {
		return fmt.Errorf("store %s with systemd: %w", name, err)
	}
	return nil
}

// StoredFile returns the file that an earlier process stored, or nil. Only the
// first call finds one.
func StoredFile(name string) *os.File {
	for _, f := range activation.Files(true) {
		if f.Name() == name {
			return f
		}
	}
	return nil
}

// DropFile has the service manager close its copy.
func DropFile(name string) error { return notify("FDSTOREREMOVE=1\nFDNAME=" + name) }
