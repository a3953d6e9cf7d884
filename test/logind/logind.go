// Package logind stands in for systemd-logind, to call a shutdown off: the real
// one does that only when something has gone wrong.
package logind

import (
	"fmt"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/stretchr/testify/require"
)

// The name, object and interface of logind.
const (
	Name    = "org.freedesktop.login1"
	Path    = "/org/freedesktop/login1"
	Manager = "org.freedesktop.login1.Manager"
)

// StandIn owns logind's name on a bus.
type StandIn struct {
	conn *dbus.Conn

	mu        sync.Mutex
	locks     map[*os.File]inhibitor
	preparing bool
}

type inhibitor struct {
	What, Who, Why, Mode string
	UID, PID             uint32
}

// Start takes logind's place on the bus at address, until the test ends.
func Start(t *testing.T, address string) *StandIn {
	conn, err := dbus.Connect(address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := &StandIn{conn: conn, locks: map[*os.File]inhibitor{}}
	require.NoError(t, conn.ExportMethodTable(map[string]any{"Inhibit": s.inhibit, "ListInhibitors": s.list}, Path, Manager))
	require.NoError(t, conn.ExportMethodTable(map[string]any{"Get": s.property}, Path, "org.freedesktop.DBus.Properties"))
	reply, err := conn.RequestName(Name, dbus.NameFlagDoNotQueue)
	require.NoError(t, err)
	require.Equal(t, dbus.RequestNameReplyPrimaryOwner, reply)
	return s
}

// Prepare announces a shutdown, or calls it off.
func (s *StandIn) Prepare(t *testing.T, preparing bool) {
	s.mu.Lock()
	s.preparing = preparing
	s.mu.Unlock()
	require.NoError(t, s.conn.Emit(Path, Manager+".PrepareForShutdown", preparing))
}

// Locked reports whether anyone holds a lock.
func (s *StandIn) Locked() bool {
	locks, _ := s.list()
	return len(locks) > 0
}

func (s *StandIn) inhibit(what, who, why, mode string) (dbus.UnixFD, *dbus.Error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return 0, dbus.MakeFailedError(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locks[ours] = inhibitor{What: what, Who: who, Why: why, Mode: mode}
	// The library sends the reply after this returns, and does not say when.
	time.AfterFunc(2*time.Second, func() { _ = theirs.Close() })
	go func() {
		defer ours.Close()
		_, _ = io.ReadAll(ours) // returns when the last copy is closed
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.locks, ours)
	}()
	return dbus.UnixFD(theirs.Fd()), nil
}

func (s *StandIn) list() ([]inhibitor, *dbus.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var locks []inhibitor
	for _, lock := range s.locks {
		locks = append(locks, lock)
	}
	return locks, nil
}

func (s *StandIn) property(_, name string) (dbus.Variant, *dbus.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch name {
	case "PreparingForShutdown":
		return dbus.MakeVariant(s.preparing), nil
	case "InhibitDelayMaxUSec":
		return dbus.MakeVariant(uint64(time.Minute.Microseconds())), nil
	default:
		return dbus.Variant{}, dbus.MakeFailedError(fmt.Errorf("no property %s", name))
	}
}
