package volumes

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnmount(t *testing.T) {
	const (
		staged  = "/k/plugins/kubernetes.io/csi/d/1/globalmount"
		other   = "/k/plugins/kubernetes.io/csi/d/2/globalmount"
		first   = "/k/pods/a/volumes/kubernetes.io~csi/pv/mount"
		subPath = "/k/pods/a/volume-subpaths/pv/app/0"
		second  = "/k/pods/b/volumes/kubernetes.io~csi/pv/mount"
	)
	table := []Mount{
		{staged, "8:16", "/"},
		{other, "8:32", "/"},
		{first, "8:16", "/"},
		{subPath, "8:16", "/sub"},
		{second, "8:16", "/"},
		{"/k/pods/a/volumes/kubernetes.io~empty-dir/tmp", "0:1", "/"},
		{"/k/pods/a/volume-subpaths/config/app/1", "8:0", "/c"},
	}
	var commands []string
	busy := staged
	u := &Unmounter{
		Mounts: func() ([]Mount, error) { return slices.Clone(table), nil },
		Run: func(_ context.Context, command ...string) error {
			commands = append(commands, strings.Join(command, " "))
			table = slices.DeleteFunc(table, func(m Mount) bool {
				return command[0] == "umount" && m.Point != busy && slices.Contains(command, m.Point)
			})
			return nil
		},
	}
	remaining := func(pod string) string {
		points, err := u.Remaining()
		require.NoError(t, err)
		return points[pod]
	}

	n, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.Equal(t, []string{"sync --file-system -- " + subPath + " " + first, "umount -- " + subPath + " " + first}, commands,
		"the staging mount stays for the other pod")
	assert.Empty(t, remaining("a"))
	assert.Equal(t, second, remaining("b"))

	_, err = u.Unmount(t.Context(), "b")
	require.EqualError(t, err, staged+" is still mounted")
	assert.Equal(t, "umount -- "+staged, commands[len(commands)-1])
	assert.Equal(t, staged, remaining("b"))
}

func TestAFailedSyncCountsOnlyIfNothingElseFlushed(t *testing.T) {
	own := Mount{"/k/pods/a/volumes/kubernetes.io~csi/pv/mount", "8:16", "/"}
	shared := Mount{"/k/pods/b/volumes/kubernetes.io~csi/pv/mount", "8:16", "/"}
	for name, tt := range map[string]struct {
		table     []Mount
		failures  int
		wantError bool
	}{
		"the last mount":  {[]Mount{own}, 2, false},
		"a second try":    {[]Mount{own, shared}, 1, false},
		"it fails always": {[]Mount{own, shared}, 2, true},
	} {
		u := &Unmounter{
			Mounts: func() ([]Mount, error) { return slices.Clone(tt.table), nil },
			Run: func(_ context.Context, command ...string) error {
				if command[0] == "umount" {
					tt.table = tt.table[1:]
				} else if tt.failures--; tt.failures >= 0 {
					return errors.New("sync failed")
				}
				return nil
			},
		}
		_, err := u.Unmount(t.Context(), "a")
		assert.Equal(t, tt.wantError, err != nil, name)
	}
}
