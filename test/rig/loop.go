//go:build linux

package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// firstLoop is far above the numbers that the host hands out.
const firstLoop = 4000

// Loop is a loop device that a test has added to the kernel. A node has no loop-control,
// so it can use only those that are plugged into it.
type Loop struct {
	// Name is the kernel's, such as "loop4000".
	Name   string
	number uint64
	path   string
}

// NewLoop adds a device, which is removed when the test ends. Call it before a node is
// started, so that the node is gone by then.
func NewLoop(tb testing.TB) Loop {
	tb.Helper()
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = control.Close() })
	index := firstLoop
	for ; ; index++ {
		if err = unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_ADD, index); !errors.Is(err, unix.EEXIST) {
			break
		}
	}
	require.NoError(tb, err)
	l := Loop{Name: fmt.Sprint("loop", index)}
	l.path = filepath.Join(tb.TempDir(), l.Name)
	tb.Cleanup(func() {
		assert.Eventually(tb, func() bool { // the kernel takes a dead node's mounts down in its own time
			_ = l.Detach() // it may have no file
			return unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_REMOVE, index) == nil
		}, patience, 20*time.Millisecond, "remove %s", l.Name)
	})

	numbers, err := os.ReadFile("/sys/block/" + l.Name + "/dev")
	require.NoError(tb, err)
	var major, minor uint32
	_, err = fmt.Sscanf(string(numbers), "%d:%d", &major, &minor)
	require.NoError(tb, err)
	l.number = unix.Mkdev(major, minor)
	require.NoError(tb, l.PlugAt(l.path))
	return l
}

// PlugAt makes a device file for l, such as in a node's /dev.
func (l Loop) PlugAt(path string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), unix.Mknod(path, unix.S_IFBLK|0o600, int(l.number)))
}

// Attach has l show a file.
func (l Loop) Attach(file string) error {
	backing, err := os.OpenFile(file, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer backing.Close()
	return l.ioctl(unix.LOOP_SET_FD, int(backing.Fd()))
}

// Detach takes the file away, or has that happen once nothing uses l.
func (l Loop) Detach() error { return l.ioctl(unix.LOOP_CLR_FD, 0) }

// Attached reports whether l has a file.
func (l Loop) Attached() bool { return exists("/sys/block/" + l.Name + "/loop/backing_file") }

func (l Loop) ioctl(request uint, value int) error {
	device, err := os.OpenFile(l.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.IoctlSetInt(int(device.Fd()), request, value), device.Close())
}
