package systemd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	logindName    = "org.freedesktop.login1"
	logindPath    = "/org/freedesktop/login1"
	logindManager = "org.freedesktop.login1.Manager"
	callTimeout   = 5 * time.Second
	// longestLimit stands in for "infinity".
	longestLimit = math.MaxInt32 * time.Second
)

// Logind is a connection to systemd-logind.
type Logind struct {
	conn    *dbus.Conn
	signals chan *dbus.Signal
	// kind is that of the shutdown that was last announced, where logind says.
	kind atomic.Pointer[string]
}

// DialLogind connects over the bus at address, or over the system's if that is
// empty, and starts listening for shutdowns.
func DialLogind(ctx context.Context, address string) (*Logind, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	l := &Logind{conn: conn, signals: make(chan *dbus.Signal, 16)}
	conn.Signal(l.signals)
	for _, signal := range []string{"PrepareForShutdownWithMetadata", "PrepareForShutdown"} {
		if err := conn.AddMatchSignalContext(ctx, dbus.WithMatchSender(logindName), dbus.WithMatchInterface(logindManager), dbus.WithMatchMember(signal)); err != nil {
			return nil, errors.Join(fmt.Errorf("listen to logind: %w", err), conn.Close())
		}
	}
	return l, nil
}

// Close ends the connection. Locks outlive it.
func (l *Logind) Close() error { return l.conn.Close() }

// Next waits for logind to announce a shutdown (true) or call one off (false).
// If ctx ends first, no announcement is lost.
func (l *Logind) Next(ctx context.Context) (bool, error) {
	for {
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case signal, open := <-l.signals:
			if !open {
				return false, errors.New("lost the connection to D-Bus")
			}
			var starting bool
			var metadata map[string]dbus.Variant
			// From systemd 255 on, this signal comes just before the other.
			if signal.Name == logindManager+".PrepareForShutdownWithMetadata" && dbus.Store(signal.Body, &starting, &metadata) == nil && l.isLogind(ctx, signal.Sender) {
				kind, _ := metadata["type"].Value().(string)
				l.kind.Store(&kind)
			}
			if signal.Name == logindManager+".PrepareForShutdown" && dbus.Store(signal.Body, &starting) == nil && l.isLogind(ctx, signal.Sender) {
				return starting, nil
			}
		}
	}
}

// isLogind is needed despite the match rule, which does not apply to a signal
// that is addressed to us. Any user can send one of those.
func (l *Logind) isLogind(ctx context.Context, sender string) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	var owner string
	err := l.conn.BusObject().CallWithContext(ctx, "org.freedesktop.DBus.GetNameOwner", 0, logindName).Store(&owner)
	return err == nil && owner == sender
}

func call[T any](ctx context.Context, l *Logind, method string, args ...any) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := l.conn.Object(logindName, logindPath).CallWithContext(ctx, method, 0, args...).Store(&result); err != nil {
		return result, fmt.Errorf("call logind: %w", err)
	}
	return result, nil
}

func property[T any](ctx context.Context, l *Logind, name string) (T, error) {
	return call[T](ctx, l, "org.freedesktop.DBus.Properties.Get", logindManager, name)
}

// Limit returns how long logind lets a lock delay a shutdown.
func (l *Logind) Limit(ctx context.Context) (time.Duration, error) {
	microseconds, err := property[uint64](ctx, l, "InhibitDelayMaxUSec")
	return time.Duration(min(microseconds, uint64(longestLimit.Microseconds()))) * time.Microsecond, err
}

// Preparing reports whether a shutdown has been announced.
func (l *Logind) Preparing(ctx context.Context) (bool, error) {
	return property[bool](ctx, l, "PreparingForShutdown")
}

// Rebooting reports whether the shutdown that has been announced is known to start the system again.
func (l *Logind) Rebooting(ctx context.Context) bool {
	type scheduled struct {
		Kind string
		At   uint64
	}
	kind := l.kind.Load()
	if kind == nil {
		s, err := property[scheduled](ctx, l, "ScheduledShutdown")
		if err != nil || s.At > uint64(time.Now().UnixMicro()) { // one that is not due yet is another
			return false
		}
		kind = &s.Kind
	}
	return slices.Contains([]string{"reboot", "soft-reboot", "kexec"}, *kind)
}

// Lock delays shutdowns until every copy of the returned file is closed. logind
// gives none out once a shutdown has been announced.
func (l *Logind) Lock(ctx context.Context, who, why string) (*os.File, error) {
	fd, err := call[dbus.UnixFD](ctx, l, logindManager+".Inhibit", "shutdown", who, why, "delay")
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), "inhibitor"), nil
}

// Holders returns the "who" of every lock that delays shutdowns.
func (l *Logind) Holders(ctx context.Context) ([]string, error) {
	type inhibitor struct {
		What, Who, Why, Mode string
		UID, PID             uint32
	}
	inhibitors, err := call[[]inhibitor](ctx, l, logindManager+".ListInhibitors")
	var holders []string
	for _, i := range inhibitors {
		// Anyone may take a lock under any name, so only root's and our own count.
		if i.Mode == "delay" && slices.Contains(strings.Split(i.What, ":"), "shutdown") && (i.UID == 0 || int(i.UID) == os.Getuid()) {
			holders = append(holders, i.Who)
		}
	}
	return holders, err
}
