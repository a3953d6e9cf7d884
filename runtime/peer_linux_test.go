package runtime

import (
	"net"
	"os"
	goruntime "runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestRootTalksOnlyToRoot(t *testing.T) {
	t.Chdir(t.TempDir())
	own, err := net.Listen("unix", "own")
	require.NoError(t, err)
	defer own.Close()
	conn, pid, err := DialUnix(t.Context(), "own")
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	assert.Equal(t, os.Getpid(), pid)
	if os.Geteuid() != 0 {
		return // it can play no other user
	}

	require.NoError(t, os.Chmod(".", 0o777))
	listener := make(chan net.Listener)
	go func() {
		goruntime.LockOSThread() // the raw call changes only this thread, which ends with the goroutine
		_, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 65534, 65534, 0)
		assert.Zero(t, errno)
		l, err := net.Listen("unix", "theirs")
		assert.NoError(t, err)
		listener <- l
	}()
	theirs := <-listener
	require.NotNil(t, theirs)
	defer theirs.Close()
	_, _, err = DialUnix(t.Context(), "theirs")
	assert.ErrorContains(t, err, "user 65534 listens on theirs")
}
