package systemd

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// Manager is the service manager. It connects on first use, and again after a
// connection was lost.
type Manager struct {
	// Address is the bus to use, and empty for the system's.
	Address string

	mu   sync.Mutex
	conn *sd.Conn
}

// Close ends the connection.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
}

func (m *Manager) do(ctx context.Context, action string, f func(context.Context, *sd.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := m.connect(ctx)
	if err == nil {
		err = f(ctx, conn)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

func (m *Manager) connect(ctx context.Context) (conn *sd.Conn, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn == nil || !m.conn.Connected() {
		m.conn, err = sd.NewConnection(func() (*dbus.Conn, error) { return dial(ctx, m.Address) })
	}
	if err != nil && m.Address == "" && os.Getenv("DBUS_SYSTEM_BUS_ADDRESS") == "" {
		if direct, failed := sd.NewConnection(func() (*dbus.Conn, error) { return dialPrivate(ctx) }); failed == nil {
			m.conn, err = direct, nil
		}
	}
	return m.conn, err
}

// dialPrivate reaches systemd as systemctl does for root, on a node that runs no D-Bus.
func dialPrivate(ctx context.Context) (*dbus.Conn, error) {
	conn, err := dbus.Dial("unix:path=/run/systemd/private")
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := conn.Auth(nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Stopping reports whether the system is shutting down.
func (m *Manager) Stopping(ctx context.Context) (stopping bool, err error) {
	err = m.do(ctx, "get the system's state", func(ctx context.Context, conn *sd.Conn) error {
		state, err := conn.SystemStateContext(ctx)
		stopping = err == nil && state.Value.Value() == "stopping"
		return err
	})
	return stopping, err
}

// Rebooting reports whether a job is queued that starts the system again. If systemd does
// not answer, that is not known.
func (m *Manager) Rebooting(ctx context.Context) bool {
	return m.hasJob(ctx, "start", "reboot.target", "kexec.target", "soft-reboot.target")
}

// IsBeingStopped reports whether a process's unit is known to be stopping with no start to follow.
func (m *Manager) IsBeingStopped(ctx context.Context, pid int) bool {
	unit, err := m.UnitOf(ctx, pid)
	return err == nil && m.hasJob(ctx, "stop", unit)
}

func (m *Manager) hasJob(ctx context.Context, kind string, units ...string) (found bool) {
	err := m.do(ctx, "list the jobs", func(ctx context.Context, conn *sd.Conn) error {
		jobs, err := conn.ListJobsContext(ctx)
		found = slices.ContainsFunc(jobs, func(job sd.JobStatus) bool { return job.JobType == kind && slices.Contains(units, job.Unit) })
		return err
	})
	return err == nil && found
}

// Userspace returns an ID that changes with each boot and each soft reboot, which keeps the
// kernel's boot ID and /run. It is empty if systemd does not answer.
func (m *Manager) Userspace(ctx context.Context) string {
	id, _ := unitProperty[[]byte](ctx, m, "basic.target", "InvocationID")
	return hex.EncodeToString(id)
}

// Active reports whether a unit is.
func (m *Manager) Active(ctx context.Context, unit string) (bool, error) {
	state, err := m.State(ctx, unit)
	return state == "active", err
}

// State returns a unit's ActiveState, such as "active" or "deactivating".
func (m *Manager) State(ctx context.Context, unit string) (string, error) {
	return unitProperty[string](ctx, m, unit, "ActiveState")
}

// CanRestart reports whether systemd would take a request to restart a unit. It
// refuses one that is masked, or has RefuseManualStart or RefuseManualStop.
func (m *Manager) CanRestart(ctx context.Context, unit string) (bool, error) {
	if can, err := unitProperty[bool](ctx, m, unit, "CanStart"); !can {
		return false, err
	}
	return unitProperty[bool](ctx, m, unit, "CanStop")
}

func unitProperty[T string | bool | []byte](ctx context.Context, m *Manager, unit, name string) (value T, err error) {
	err = m.do(ctx, "get the state of "+unit, func(ctx context.Context, conn *sd.Conn) error {
		p, err := conn.GetUnitPropertyContext(ctx, unit, name)
		if err != nil {
			return err
		}
		return p.Value.Store(&value)
	})
	return value, err
}

// UnitOf returns the unit that a process belongs to.
func (m *Manager) UnitOf(ctx context.Context, pid int) (unit string, err error) {
	err = m.do(ctx, fmt.Sprint("find the unit of process ", pid), func(ctx context.Context, conn *sd.Conn) error {
		unit, err = conn.GetUnitNameByPID(ctx, uint32(pid))
		return err
	})
	return unit, err
}

// MainPID returns a service's main process, or 0 if it has none.
func (m *Manager) MainPID(ctx context.Context, unit string) (int, error) {
	var pid uint32
	err := m.do(ctx, "find the process of "+unit, func(ctx context.Context, conn *sd.Conn) error {
		p, err := conn.GetServicePropertyContext(ctx, unit, "MainPID")
		if err != nil {
			return err
		}
		return p.Value.Store(&pid)
	})
	return int(pid), err
}

// Restart queues a unit's restart, even if it has failed too often.
func (m *Manager) Restart(ctx context.Context, unit string) error {
	return m.do(ctx, "restart "+unit, func(ctx context.Context, conn *sd.Conn) error {
		_ = conn.ResetFailedUnitContext(ctx, unit) // fails if there is nothing to reset
		_, err := conn.RestartUnitContext(ctx, unit, "replace", nil)
		return err
	})
}

// Stop queues a unit's stop. One that does not exist counts as stopped.
func (m *Manager) Stop(ctx context.Context, unit string) error {
	return m.do(ctx, "stop "+unit, func(ctx context.Context, conn *sd.Conn) error {
		_, err := conn.StopUnitContext(ctx, unit, "replace", nil)
		if e, ok := errors.AsType[dbus.Error](err); ok && e.Name == "org.freedesktop.systemd1.NoSuchUnit" {
			return nil
		}
		return err
	})
}

// Schedule has commands run one after the other, failed or not, once after has
// passed. It returns the timer's unit, which Stop calls off, as does a shutdown.
func (m *Manager) Schedule(ctx context.Context, prefix string, after time.Duration, commands ...[]string) (string, error) {
	name := uniqueName(prefix)
	service := sd.PropertyCollection{Name: name + ".service", Properties: oneshot(true, commands...)}
	timer := []sd.Property{
		prop("OnActiveSec", uint64(after.Microseconds())), prop("AccuracyUSec", uint64(time.Second.Microseconds())), prop("RemainAfterElapse", false),
	}
	return name + ".timer", m.do(ctx, "start "+name+".timer", func(ctx context.Context, conn *sd.Conn) error {
		_, err := conn.StartTransientUnitAux(ctx, name+".timer", "fail", timer, []sd.PropertyCollection{service}, nil)
		return err
	})
}

// Run has the service manager run a command, and waits for it. The command thus
// sees the host's mounts, and if it hangs in the kernel the caller does not.
// This works during a shutdown too.
func (m *Manager) Run(ctx context.Context, prefix string, command ...string) error {
	name, result := uniqueName(prefix)+".service", make(chan string, 1)
	properties := append(oneshot(false, command), prop("DefaultDependencies", false))
	if err := m.do(ctx, "run "+command[0], func(ctx context.Context, conn *sd.Conn) error {
		_, err := conn.StartTransientUnitContext(ctx, name, "fail", properties, result)
		return err
	}); err != nil {
		return err
	}
	select {
	case r := <-result:
		if r != "done" {
			return fmt.Errorf("%s %s: see the journal of %s", command[0], r, name)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("run %s: %w", command[0], ctx.Err())
	}
}

// Service is a change to the node that lasts as long as a command runs.
type Service struct {
	Name, Description string
	// Before makes the change. After undoes it however While ends, and also if Before fails.
	Before, After [][]string
	While         []string
}

// Start queues the start of a service, and fails if one of that name exists.
func (m *Manager) Start(ctx context.Context, s Service) error {
	return m.do(ctx, "start "+s.Name, func(ctx context.Context, conn *sd.Conn) error {
		_, err := conn.StartTransientUnitContext(ctx, s.Name, "fail", []sd.Property{
			sd.PropDescription(s.Description), prop("CollectMode", "inactive-or-failed"),
			execProperty("ExecStartPre", false, s.Before...), execProperty("ExecStart", false, s.While), execProperty("ExecStopPost", true, s.After...),
		}, nil)
		return err
	})
}

func uniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

func prop[T any](name string, value T) sd.Property {
	return sd.Property{Name: name, Value: dbus.MakeVariant(value)}
}

func oneshot(ignoreFailure bool, commands ...[]string) []sd.Property {
	return []sd.Property{sd.PropType("oneshot"), execProperty("ExecStart", ignoreFailure, commands...), prop("CollectMode", "inactive-or-failed")}
}

func execProperty(name string, ignoreFailure bool, commands ...[]string) sd.Property {
	type exec struct {
		Path          string
		Args          []string
		IgnoreFailure bool
	}
	var lines []exec
	for _, command := range commands {
		line := exec{Path: command[0], IgnoreFailure: ignoreFailure}
		for _, arg := range command {
			line.Args = append(line.Args, strings.ReplaceAll(arg, "$", "$$")) // or it would name a variable
		}
		lines = append(lines, line)
	}
	return prop(name, lines)
}
