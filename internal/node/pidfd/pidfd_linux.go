package pidfd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/winddown-dev/winddown/runtime"
)

// sharesPIDs returns nil if a PID means the same here as it does to the runtime.
func sharesPIDs(runtimePID int) error {
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", runtimePID))
	if ours, _ := os.Readlink("/proc/self/ns/pid"); err != nil || theirs != ours {
		return errors.New("winddown is not in the runtime's PID namespace")
	}
	return nil
}

// pidfd stays with its process, whoever gets the PID next.
type pidfd struct {
	*os.File
	signal syscall.Signal
}

func open(containerID string, task runtime.Task) (Process, error) {
	fd, err := unix.PidfdOpen(task.PID, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, ErrEnded
	} else if err != nil {
		return nil, fmt.Errorf("open process %d: %w", task.PID, err)
	}
	err = unix.SetNonblock(fd, true) // so that Go's poller watches it
	p := pidfd{os.NewFile(uintptr(fd), "pidfd"), task.Signal}
	// If the process still exists after /proc was read, what was read is its own.
	if err := cmp.Or(err, isInitOf(containerID, task.PID), p.send(0)); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// isInitOf wants the first process of a PID namespace, since the kernel reports
// its end only after that of all the others. In a shared namespace the runtime
// has yet to kill them by then.
func isInitOf(containerID string, pid int) error {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	cgroups, cgroupsErr := proc.Cgroups()
	status, err := proc.NewStatus()
	if err := cmp.Or(cgroupsErr, err); err != nil {
		return err
	}
	if !slices.ContainsFunc(cgroups, func(c procfs.Cgroup) bool { return inCgroupOf(containerID, c.Path) }) {
		return fmt.Errorf("process %d is not in its cgroup", pid)
	}
	if len(status.NSpids) == 0 || status.NSpids[len(status.NSpids)-1] != 1 {
		return errors.New("it shares its PID namespace")
	}
	return nil
}

// inCgroupOf knows the names of both cgroup drivers: ID, and cri-containerd-ID.scope.
func inCgroupOf(containerID, cgroups string) bool {
	for word := range strings.FieldsFuncSeq(cgroups, func(r rune) bool { return strings.ContainsRune("/:-.\n", r) }) {
		if word == containerID {
			return true
		}
	}
	return false
}

func (p pidfd) Signal() error { return p.send(p.signal) }

func (p pidfd) Kill() error { return p.send(unix.SIGKILL) }

func (p pidfd) send(signal syscall.Signal) (err error) {
	raw, rawErr := p.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Control(func(fd uintptr) { err = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
	}
	if err := cmp.Or(rawErr, err); err != nil {
		return fmt.Errorf("signal its process: %w", err)
	}
	return nil
}

func (p pidfd) Wait(ctx context.Context) error {
	raw, err := p.SyscallConn()
	if err := cmp.Or(err, p.SetReadDeadline(time.Time{})); err != nil { // an earlier wait may have set one
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = p.SetReadDeadline(time.Now()) })() // it fails only once p is closed
	return raw.Read(func(fd uintptr) bool {
		for {
			// The poller says only that it is worth looking.
			if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
				return err == nil && n > 0
			}
		}
	})
}
