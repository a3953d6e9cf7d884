package volumes

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/winddown-dev/winddown/internal/node/trust"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

var (
	csiMount  = regexp.MustCompile(`^(.*)/pods/([^/]+)/volumes/kubernetes\.io~csi/([^/]+)/mount$`)
	csiDevice = regexp.MustCompile(`^(.*)/plugins/kubernetes\.io/csi/volumeDevices/(?:publish/([^/]+)|([^/]+)/dev)/([^/]+)$`)
)

// Files says where the kubelet's are.
type Files struct {
	// Root is the way from here to the kubelet's "/".
	Root string
	// KubeletDir is its root directory, as it names that to drivers.
	KubeletDir string
}

// spelling returns KubeletDir if dir is that by another name. The mount table has no links
// in it, and a driver's container has only the path that the kubelet uses.
func (f Files) spelling(dir string) string {
	stat := func(path string) os.FileInfo {
		resolved, _ := trust.Resolve(f.Root, path) // what cannot be found is the same as nothing
		info, _ := os.Stat(resolved)
		return info
	}
	if dir == f.KubeletDir || os.SameFile(stat(dir), stat(f.KubeletDir)) {
		return f.KubeletDir
	}
	return dir
}

// publication is a CSI volume as one pod has it.
type publication struct {
	kubeletDir, podUID, volume string
	block                      bool
}

func publicationAt(point string) (publication, bool) {
	if m := csiMount.FindStringSubmatch(point); m != nil {
		return publication{kubeletDir: m[1], podUID: m[2], volume: m[3]}, true
	}
	if m := csiDevice.FindStringSubmatch(point); m != nil {
		return publication{kubeletDir: m[1], podUID: m[4], volume: cmp.Or(m[2], m[3]), block: true}, true
	}
	return publication{}, false
}

func (p publication) podDir() string {
	return p.kubeletDir + "/pods/" + p.podUID + "/volumes/kubernetes.io~csi/" + p.volume
}

func (p publication) pluginDir() string { return p.kubeletDir + "/plugins/kubernetes.io/csi" }

func (p publication) target() string {
	if p.block {
		return p.pluginDir() + "/volumeDevices/publish/" + p.volume + "/" + p.podUID
	}
	return p.podDir() + "/mount"
}

func (p publication) stagingPath(r record) string {
	if p.block {
		return p.pluginDir() + "/volumeDevices/staging/" + p.volume
	}
	return fmt.Sprintf("%s/%s/%x/globalmount", p.pluginDir(), r.Driver, sha256.Sum256([]byte(r.Handle)))
}

// record is what the kubelet notes of a volume, to tear it down after a restart. It stays
// in place, so that the next kubelet can mount the volume again or clean up after it.
type record struct {
	Driver    string `json:"driverName"`
	Handle    string `json:"volumeHandle"`
	Lifecycle string `json:"volumeLifecycleMode"`
}

// name is the volume's in a Node's status.
func (r record) name() string { return nodespec.CSIVolumeName(r.Driver, r.Handle) }

func (p publication) record(root string) (r record, err error) {
	dir := p.podDir()
	if p.block {
		dir = p.pluginDir() + "/volumeDevices/" + p.volume + "/data"
	}
	var data []byte
	path, err := trust.Resolve(root, dir+"/vol_data.json")
	if err == nil {
		data, err = os.ReadFile(path)
	}
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && (r.Driver == "" || r.Handle == "") {
		err = errors.New("it names no driver or no handle")
	}
	if err != nil {
		return record{}, fmt.Errorf("read the kubelet's record of volume %s: %w", p.volume, err)
	}
	return r, nil
}
