package volumes

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// machine has a mount table in memory, and the kubelet's files below root.
type machine struct {
	t    *testing.T
	root string
	// busy cannot be unmounted.
	busy         string
	syncFailures int

	mu    sync.Mutex
	table []Mount
	// done has the commands and the calls to a driver.
	done []string
}

func newMachine(t *testing.T, table ...Mount) (*machine, *Unmounter) {
	m := &machine{t: t, root: t.TempDir(), table: table}
	return m, &Unmounter{Machine: m}
}

func (m *machine) Files() Files { return Files{Root: m.root, KubeletDir: "/k"} }

func (m *machine) Mounts() ([]Mount, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.table), nil
}

func (m *machine) Run(_ context.Context, command ...string) error {
	m.note(strings.Join(command, " "))
	return os.RemoveAll(m.root + "/sys/block/" + filepath.Base(command[len(command)-1]))
}

func (m *machine) RunOn(_ context.Context, mounts []Mount, command ...string) error {
	line := strings.Join(slices.Concat(command, points(mounts)), " ")
	if command[0] == "umount" {
		m.note(line, points(mounts)...)
		return nil
	}
	m.note(line)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.syncFailures--; m.syncFailures >= 0 {
		return errors.New("sync failed")
	}
	return nil
}

func (m *machine) note(what string, unmounts ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = append(m.done, what)
	m.table = filter(m.table, func(mount Mount) bool { return mount.Point == m.busy || !slices.Contains(unmounts, mount.Point) })
}

func (m *machine) take() (done []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	done, m.done = m.done, nil
	return done
}

func write(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func remaining(t *testing.T, u *Unmounter, pod string) string {
	points, err := u.Remaining()
	require.NoError(t, err)
	return points[pod]
}
