package volumes

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/node/kubelet"
)

func TestTheKubeletsOwnMountNamespace(t *testing.T) {
	const both, private = "/k/pods/a/volumes/kubernetes.io~nfs/both", "/k/pods/a/volumes/kubernetes.io~nfs/private"
	proc := t.TempDir()
	mount := func(pid int, points ...string) {
		var table strings.Builder
		for _, point := range points {
			fmt.Fprintf(&table, "30 1 0:52 / %s rw shared:1 - nfs4 server:/ rw\n", point)
		}
		write(t, fmt.Sprintf("%s/%d/mountinfo", proc, pid), table.String())
	}
	for _, pid := range []int{1, 7} {
		require.NoError(t, os.MkdirAll(fmt.Sprintf("%s/%d/ns", proc, pid), 0o755))
		require.NoError(t, os.Symlink(fmt.Sprintf("mnt:[%d]", pid), fmt.Sprintf("%s/%d/ns/mnt", proc, pid)))
	}
	mount(1, both)
	mount(7, both, private)
	inside := "nsenter --mount=" + proc + "/7/ns/mnt -- "
	var commands []string
	u := &Unmounter{Machine: &Host{
		Proc:        proc,
		FindKubelet: func(context.Context) (kubelet.Process, error) { return kubelet.Process{PID: 7}, nil },
		Exec: func(_ context.Context, command ...string) error {
			commands = append(commands, strings.Join(command, " "))
			switch commands[len(commands)-1] { // nothing propagates
			case "umount -- " + both:
				mount(1)
			case inside + "umount -- " + private:
				mount(7, both)
			case inside + "umount -- " + both:
				mount(7)
			}
			return nil
		},
	}}
	assert.Equal(t, private, remaining(t, u, "a"))

	released, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, 2, released.Mounts)
	assert.Equal(t, []string{
		"sync --file-system -- " + both, inside + "sync --file-system -- " + private,
		"umount -- " + both, inside + "umount -- " + private, inside + "umount -- " + both,
	}, commands)
	assert.Empty(t, remaining(t, u, "a"))
}
