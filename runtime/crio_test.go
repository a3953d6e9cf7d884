package runtime

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type timingOutCRIO struct{ cri.RuntimeServiceClient }

func (timingOutCRIO) ExecSync(context.Context, *cri.ExecSyncRequest, ...grpc.CallOption) (*cri.ExecSyncResponse, error) {
	return &cri.ExecSyncResponse{ExitCode: -1, Stderr: []byte("command timed out")}, nil
}

func TestCRIOsTimeoutIsADeadline(t *testing.T) {
	_, _, err := (&Client{cri: timingOutCRIO{}}).Exec(t.Context(), "id", []string{"sleep", "9"}, time.Second)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestCRIOsExecsAreConmonsOtherChildren(t *testing.T) {
	proc := t.TempDir()
	add := func(pid, parent, name, scope string) {
		require.NoError(t, os.Mkdir(filepath.Join(proc, pid), 0o700))
		for file, text := range map[string]string{"comm": name, "cgroup": "0::/kubepods.slice/" + scope, "status": "Name:\t" + name + "\nPPid:\t" + parent} {
			require.NoError(t, os.WriteFile(filepath.Join(proc, pid, file), []byte(text+"\n"), 0o600))
		}
	}
	hasExecs := func() bool {
		has, err := hasConmonExecs(proc, "abc", 11)
		require.NoError(t, err)
		return has
	}
	add("10", "1", "conmon", "crio-conmon-abc.scope")
	add("11", "10", "nginx", "crio-abc.scope")
	add("12", "11", "nginx", "crio-abc.scope")
	add("20", "1", "conmon", "crio-conmon-abc.scope")
	add("21", "20", "sleep", "crio-other.scope")
	assert.False(t, hasExecs())
	add("22", "20", "sleep", "crio-abc.scope")
	assert.True(t, hasExecs())

	_, err := hasConmonExecs(proc, "abc", 21)
	assert.ErrorContains(t, err, "out of sight")
}
