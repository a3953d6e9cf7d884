//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

const (
	csiDriver = "disk.winddown.test"
	csiCalls  = actors.LogDir + "/csi-calls"
)

// disk is a volume of test/csidriver, and has the name of its pod and claim.
type disk struct {
	name, image string
	raw         bool
	device      rig.Loop
	// on is the node that has it attached, if any.
	on string
	// detaches has what was found at each.
	detaches []detach
}

type detach struct {
	// calls are those that the node's driver had had for the disk.
	calls []string
	// held says that the node still had the device open.
	held bool
	// records is how many the disk had.
	records int
}

func newDisk(t *testing.T, name string, raw bool) *disk {
	d := &disk{name: name, image: filepath.Join(t.TempDir(), name), raw: raw, device: rig.NewLoop(t)}
	require.NoError(t, os.WriteFile(d.image, make([]byte, 8<<20), 0o600))
	if !raw {
		content := t.TempDir()
		require.NoError(t, os.WriteFile(content+"/records", nil, 0o600))
		output, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", "-d", content, d.image).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	return d
}

// attacher plays a CSI driver's controller, whenever the test waits through it.
type attacher struct {
	cluster
	disks []*disk
}

func (a attacher) until(what string, holds func() bool) {
	a.t.Helper()
	a.Until(what, func() bool {
		list, err := a.API.StorageV1().VolumeAttachments().List(a.t.Context(), metav1.ListOptions{})
		require.NoError(a.t, err)
		for _, attachment := range list.Items {
			a.reconcile(attachment)
		}
		return holds()
	})
}

func (a attacher) reconcile(attachment storagev1.VolumeAttachment) {
	d := a.disks[slices.IndexFunc(a.disks, func(d *disk) bool { return d.name == *attachment.Spec.Source.PersistentVolumeName })]
	n := a.nodes()[slices.IndexFunc(a.nodes(), func(n node) bool { return n.Name == attachment.Spec.NodeName })]
	patch := func(body string, subresource ...string) {
		_, err := a.API.StorageV1().VolumeAttachments().Patch(a.t.Context(), attachment.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresource...)
		require.NoError(a.t, err)
	}
	switch file := n.Path("/dev/disks/" + d.name); {
	case attachment.DeletionTimestamp != nil:
		if !n.IsOff() {
			assert.NoError(a.t, os.Remove(file))
		}
		found := detach{calls: n.callsFor(d), records: d.records()} // before the device's last close can flush it
		require.NoError(a.t, d.device.Detach())
		found.held = d.device.Attached()
		d.on, d.detaches = "", append(d.detaches, found)
		patch(`{"metadata": {"finalizers": null}}`)
	case !attachment.Status.Attached:
		require.Empty(a.t, d.on, "%s is attached twice", d.name)
		patch(`{"metadata": {"finalizers": ["winddown.test/attacher"]}}`)
		require.NoError(a.t, d.device.Attach(d.image))
		require.NoError(a.t, d.device.PlugAt(file))
		d.on = n.Name
		patch(`{"status": {"attached": true}}`, "status")
	}
}

// records counts those in the image, which has only what the node has flushed. A record has
// eight bytes, so none straddles two blocks, which need not be adjacent.
func (d *disk) records() int {
	image, _ := os.ReadFile(d.image) // no count is right then
	return bytes.Count(image, []byte("written\n"))
}

func (n node) callsFor(d *disk) (verbs []string) {
	for line := range strings.Lines(n.Read(csiCalls)) {
		if verb, found := strings.CutSuffix(line, " "+d.name+"\n"); found {
			verbs = append(verbs, verb)
		}
	}
	return verbs
}
