package pidfd

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/runtime"
)

func TestACgroupIsKnownByTheWholeID(t *testing.T) {
	for cgroups, want := range map[string]bool{
		"4:memory:/kubepods/besteffort/pod1/abc123\n":                 true,
		"0::/../kubepods-pod1.slice/cri-containerd-abc123.scope\n":    true,
		"0::/kubepods.slice/cri-containerd-abc123.scope/init.scope\n": true,
		"0::/kubepods.slice/cri-containerd-abc1234.scope\n":           false,
		"0::/system.slice/sshd.service\n":                             false,
	} {
		assert.Equal(t, want, inCgroupOf("abc123", cgroups), cgroups)
	}
}

func TestAPIDThatIsAnothersNowIsRefused(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, child.Start())
	_, err := open("abc123", runtime.Task{PID: child.Process.Pid, Signal: syscall.SIGTERM})
	assert.ErrorContains(t, err, "is not in its cgroup")

	require.NoError(t, child.Process.Kill())
	assert.EqualError(t, child.Wait(), "signal: killed", "it got no other signal")
	_, err = open("abc123", runtime.Task{PID: child.Process.Pid})
	assert.ErrorIs(t, err, ErrEnded)
}

func TestPIDsAreSharedOnlyWithARuntimeInSight(t *testing.T) {
	assert.NoError(t, sharesPIDs(os.Getpid()))
	assert.Error(t, sharesPIDs(0))
}

func TestARuntimeThatIsDownIsAskedAgain(t *testing.T) {
	client, err := runtime.Dial(t.TempDir() + "/none.sock")
	require.NoError(t, err)
	defer client.Close()
	f := Finder{Runtime: client}
	f.Prepare(t.Context(), map[string]bool{"abc123": true})
	assert.Empty(t, f.tasks)
}
