package volumes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const volumeName = "kubernetes.io/csi/disk.test^vol-1"

var globalMount = fmt.Sprintf("/k/plugins/kubernetes.io/csi/disk.test/%x/globalmount", sha256.Sum256([]byte("vol-1")))

// driver speaks through upstream's generated code, which checks our own encoding.
type driver struct {
	csi.UnimplementedNodeServer
	registration.UnimplementedRegistrationServer
	m *machine
	// A call that fails returns an error, and one that is blind reports success.
	fails, blind string
	noStaging    bool
	during       func()
}

func (*driver) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: "disk.test", Endpoint: "/k/plugins/csi.sock"}, nil
}

func (d *driver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	kinds := []csi.NodeServiceCapability_RPC_Type{csi.NodeServiceCapability_RPC_GET_VOLUME_STATS}
	if !d.noStaging {
		kinds = append(kinds, csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME)
	}
	answer := &csi.NodeGetCapabilitiesResponse{}
	for _, kind := range kinds {
		answer.Capabilities = append(answer.Capabilities, &csi.NodeServiceCapability{Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: kind}}})
	}
	return answer, nil
}

func (d *driver) NodeUnpublishVolume(_ context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, d.unmount("unpublish", r.GetVolumeId(), r.GetTargetPath())
}

func (d *driver) NodeUnstageVolume(_ context.Context, r *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, d.unmount("unstage", r.GetVolumeId(), r.GetStagingTargetPath())
}

func (d *driver) unmount(verb, handle, path string) error {
	if verb == d.fails {
		return errors.New("refused")
	} else if verb != d.blind {
		d.m.note(verb+" "+handle+" "+path, path)
	}
	if d.during != nil {
		d.during()
	}
	return nil
}

func (m *machine) serve(d *driver) {
	d.m = m
	server := grpc.NewServer()
	csi.RegisterNodeServer(server, d)
	registration.RegisterRegistrationServer(server, d)
	var wg sync.WaitGroup
	m.t.Cleanup(wg.Wait)
	m.t.Cleanup(server.Stop)
	for dir, name := range map[string]string{"/k/plugins": "csi.sock", "/k/plugins_registry/any": "reg.sock"} {
		require.NoError(m.t, os.MkdirAll(m.root+dir, 0o755))
		m.t.Chdir(m.root + dir) // the whole path may be too long for an address
		listener, err := net.Listen("unix", name)
		require.NoError(m.t, err)
		wg.Go(func() { _ = server.Serve(listener) })
	}
}

// publish gives pod the volume vol-1 under the name pv.
func (m *machine) publish(pod, pv, lifecycle string) (target string) {
	dir := "/k/pods/" + pod + "/volumes/kubernetes.io~csi/" + pv
	write(m.t, m.root+dir+"/vol_data.json", `{"driverName": "disk.test", "volumeHandle": "vol-1", "volumeLifecycleMode": "`+lifecycle+`"}`)
	m.table = append(m.table, Mount{dir + "/mount", "8:16", "/"})
	return dir + "/mount"
}

func TestTheLastPodUnstagesAVolume(t *testing.T) {
	const subPath = "/k/pods/a/volume-subpaths/pv/app/0"
	m, u := newMachine(t, Mount{globalMount, "8:16", "/"})
	first, second := m.publish("a", "pv", "Persistent"), m.publish("b", "alias", "Persistent")
	m.table = append(m.table, Mount{subPath, "8:16", "/sub"})
	m.serve(&driver{during: func() {
		mounted, _ := u.Remaining()
		assert.NotEmpty(t, mounted["b"], "the driver's pod has to outlast its calls")
	}})

	released, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, Released{Mounts: 2}, released)
	assert.Equal(t, []string{"sync --file-system -- " + subPath + " " + first, "umount -- " + subPath, "unpublish vol-1 " + first}, m.take())

	released, err = u.Unmount(t.Context(), "b")
	require.NoError(t, err)
	assert.Equal(t, Released{Mounts: 2, Detachable: []string{volumeName}}, released)
	assert.Equal(t, []string{"sync --file-system -- " + second, "unpublish vol-1 " + second, "unstage vol-1 " + globalMount}, m.take())
	assert.Empty(t, remaining(t, u, "b"))
}

func TestPodsThatStopTogetherUnstageOnce(t *testing.T) {
	m, u := newMachine(t, Mount{globalMount, "8:16", "/"})
	pods := []string{"a", "b", "c", "d"}
	for _, pod := range pods {
		m.publish(pod, "pv", "Persistent")
	}
	m.serve(&driver{})
	detachable := make([][]string, len(pods))
	var wg sync.WaitGroup
	for i, pod := range pods {
		wg.Go(func() {
			released, err := u.Unmount(t.Context(), pod)
			assert.NoError(t, errors.Join(err, released.DriverErr))
			detachable[i] = released.Detachable
		})
	}
	wg.Wait()
	assert.Equal(t, []string{volumeName}, slices.Concat(detachable...))
	assert.Equal(t, []string{"unstage vol-1 " + globalMount}, m.take()[2*len(pods):])
}

func TestAVolumeThatItsDriverKeepsIsOnlyUnmounted(t *testing.T) {
	for want, d := range map[string]*driver{
		"find CSI driver disk.test":           nil,
		"NodeUnpublishVolume: rpc error":      {fails: "unpublish"},
		"NodeUnstageVolume: rpc error":        {fails: "unstage"},
		"NodeUnpublishVolume left it mounted": {blind: "unpublish"},
		"NodeUnstageVolume left /k/plugins":   {blind: "unstage"},
	} {
		m, u := newMachine(t, Mount{globalMount, "8:16", "/"})
		m.publish("a", "pv", "Persistent")
		if d != nil {
			m.serve(d)
		}
		released, err := u.Unmount(t.Context(), "a")
		require.NoError(t, err)
		assert.ErrorContains(t, released.DriverErr, want)
		assert.Empty(t, released.Detachable, want)
		assert.Empty(t, m.table, want)
	}
}

func TestAnotherPodsFailureKeepsAVolumeInUse(t *testing.T) {
	m, u := newMachine(t, Mount{globalMount, "8:16", "/"})
	m.publish("a", "pv", "Persistent")
	m.publish("b", "pv", "Persistent")
	_, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	m.serve(&driver{})
	released, err := u.Unmount(t.Context(), "b")
	require.NoError(t, err)
	assert.Empty(t, released.Detachable)
	assert.ErrorContains(t, released.DriverErr, "find CSI driver")
}

func TestAnInlineVolumeKeepsItsData(t *testing.T) {
	m, u := newMachine(t)
	target := m.publish("a", "scratch", "Ephemeral")
	m.serve(&driver{})
	released, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, Released{Mounts: 1}, released)
	assert.Equal(t, []string{"sync --file-system -- " + target, "umount -- " + target}, m.take())
}

func TestADriverGetsThePathsThatTheKubeletUses(t *testing.T) {
	m, u := newMachine(t)
	require.NoError(t, errors.Join(os.Mkdir(m.root+"/disk", 0o755), os.Symlink("disk", m.root+"/k")))
	target := m.publish("a", "pv", "Persistent")
	m.table[0].Point = "/disk" + target[len("/k"):]
	m.serve(&driver{})
	_, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Contains(t, m.take(), "unpublish vol-1 "+target)
}

func TestARawVolumeOfADriverThatDoesNotStage(t *testing.T) {
	const (
		dir               = "/k/plugins/kubernetes.io/csi/volumeDevices"
		published, mapped = dir + "/publish/pv/a", dir + "/pv/dev/a"
	)
	m, u := newMachine(t, Mount{published, "0:5", "/sdb"}, Mount{mapped, "0:5", "/sdb"})
	write(t, m.root+dir+"/pv/data/vol_data.json", `{"driverName": "disk.test", "volumeHandle": "vol-1"}`)
	write(t, m.root+"/sys/block/loop0/loop/backing_file", mapped+"\n")
	m.serve(&driver{noStaging: true})
	assert.Equal(t, mapped, remaining(t, u, "a"))

	released, err := u.Unmount(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, Released{Mounts: 2, Detachable: []string{volumeName}}, released)
	assert.Equal(t, []string{"sync -- " + mapped + " " + published, "losetup --detach /dev/loop0", "umount -- " + mapped, "unpublish vol-1 " + published}, m.take())
}
