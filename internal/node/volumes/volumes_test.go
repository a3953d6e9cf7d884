package volumes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnmount(t *testing.T) {
	const (
		staged  = "/k/plugins/kubernetes.io/iscsi/iface-default/1"
		other   = "/k/plugins/kubernetes.io/iscsi/iface-default/2"
		first   = "/k/pods/a/volumes/kubernetes.io~iscsi/pv"
		subPath = "/k/pods/a/volume-subpaths/pv/app/0"
		second  = "/k/pods/b/volumes/kubernetes.io~iscsi/pv"
	)
	m, u := newMachine(t,
		Mount{staged, "8:16", "/"},
		Mount{other, "8:32", "/"},
		Mount{first, "8:16", "/"},
		Mount{subPath, "8:16", "/sub"},
		Mount{second, "8:16", "/"},
		Mount{"/k/pods/a/volumes/kubernetes.io~empty-dir/tmp", "0:1", "/"},
		Mount{"/k/pods/a/volume-subpaths/config/app/1", "8:0", "/c"},
	)
	m.busy = staged

	released, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, Released{Mounts: 2}, released)
	assert.Equal(t, []string{"sync --file-system -- " + subPath + " " + first, "umount -- " + subPath + " " + first}, m.take(),
		"the staging mount stays for the other pod")
	assert.Empty(t, remaining(t, u, "a"))
	assert.Equal(t, second, remaining(t, u, "b"))

	_, err = u.Unmount(t.Context(), "b")
	require.EqualError(t, err, staged+" is still mounted")
	assert.Contains(t, m.take(), "umount -- "+staged)
	assert.Equal(t, staged, remaining(t, u, "b"))
}

// Mounts of one export share a device number, but neither is the other's staging mount.
func TestNFSIsMountedOnceForEachPod(t *testing.T) {
	const first, second = "/k/pods/a/volumes/kubernetes.io~nfs/share", "/k/pods/b/volumes/kubernetes.io~nfs/share"
	m, u := newMachine(t, Mount{"/mnt/share", "0:52", "/"}, Mount{first, "0:52", "/"}, Mount{second, "0:52", "/"})
	for pod, point := range map[string]string{"a": first, "b": second} {
		assert.Equal(t, point, remaining(t, u, pod))
		released, err := u.Unmount(t.Context(), pod)
		require.NoError(t, err)
		assert.Equal(t, Released{Mounts: 1}, released)
		assert.Equal(t, []string{"sync --file-system -- " + point, "umount -- " + point}, m.take())
	}
}

func TestARawVolumeOfAnInTreePlugin(t *testing.T) {
	const mapped = "/k/plugins/kubernetes.io/iscsi/volumeDevices/iface-default/10.0.0.1:3260-iqn.2003-01.io.k8s:e2e-lun-0/a"
	m, u := newMachine(t, Mount{"/dev", "0:5", "/"}, Mount{mapped, "0:5", "/sdb"}, Mount{"/k/plugins/kubernetes.io~local-volume/volumeDevices/pv/a", "0:5", "/sdc"})
	write(t, m.root+"/sys/block/loop3/loop/backing_file", mapped+" (deleted)\n")
	write(t, m.root+"/sys/block/loop4/loop/backing_file", "/var/lib/snapd/snaps/core.snap\n")
	m.syncFailures = 1
	assert.Equal(t, mapped, remaining(t, u, "a"))

	released, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, Released{Mounts: 1}, released, "only the kubelet can log out of the target")
	assert.Equal(t, []string{"sync -- " + mapped, "losetup --detach /dev/loop3", "umount -- " + mapped}, m.take())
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
		m, u := newMachine(t, tt.table...)
		m.syncFailures = tt.failures
		_, err := u.Unmount(t.Context(), "a")
		assert.Equal(t, tt.wantError, err != nil, name)
	}
}
