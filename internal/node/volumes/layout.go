package volumes

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// The kubelet's layout below its root directory. Every CSI volume counts as a
// network volume: an iSCSI disk cannot be told from a local one.
var (
	podVolume = regexp.MustCompile(`/pods/([^/]+)/volumes/kubernetes\.io~(?:csi|nfs|iscsi|rbd|cephfs|fc|portworx-volume)/([^/]+)`)
	subPath   = regexp.MustCompile(`/pods/([^/]+)/volume-subpaths/([^/]+)/`)
	staging   = regexp.MustCompile(`/plugins/[^/]+/[^/]+/|^/var/lib/juicefs/volume/`) // some drivers choose their own

	// A raw block volume has no mount in its pod's directory. A CSI driver publishes its
	// device, and the kubelet maps that: a bind mount, held open by a loop device.
	publishedDevice = regexp.MustCompile(`/plugins/kubernetes\.io/csi/volumeDevices/publish/[^/]+/([^/]+)$`)
	mappedDevice    = regexp.MustCompile(`/plugins/kubernetes\.io/(?:csi/volumeDevices/[^/]+/dev|(?:iscsi|fc|rbd)/volumeDevices/.+)/([^/]+)$`)
)

// Mount is one line of the mount table.
type Mount struct {
	Point string
	// Device and Root say which directory of which file system is mounted.
	Device, Root string
}

// shows reports whether m is a bind mount of source, or of a part of it.
func (m Mount) shows(source Mount) bool {
	return m.Device == source.Device && within(m.Root, source.Root)
}

// isDevice reports whether m is the device file of a raw block volume.
func (m Mount) isDevice() bool { return strings.Contains(m.Point, "/volumeDevices/") }

// isKubelets reports whether the kubelet made m, on top of what a driver published.
func (m Mount) isKubelets() bool {
	return subPath.MatchString(m.Point) || mappedDevice.MatchString(m.Point)
}

func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// byPod returns each pod's network mounts, latest first: the order to unmount them in.
func byPod(all []Mount) map[string][]Mount {
	owned := map[string][]Mount{}
	network := map[[2]string]bool{} // by pod and volume
	for _, m := range all {
		var uid string
		if match := podVolume.FindStringSubmatch(m.Point); match != nil {
			uid, network[[2]string(match[1:])] = match[1], true
		} else if match = subPath.FindStringSubmatch(m.Point); match != nil && network[[2]string(match[1:])] {
			uid = match[1]
		} else if m.isDevice() {
			uid = cmp.Or(group(publishedDevice, m.Point), group(mappedDevice, m.Point))
		}
		if uid != "" {
			owned[uid] = slices.Insert(owned[uid], 0, m)
		}
	}
	return owned
}

func group(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

func filter(mounts []Mount, keep func(Mount) bool) []Mount {
	return slices.DeleteFunc(slices.Clone(mounts), func(m Mount) bool { return !keep(m) })
}

// among returns those of mounts that table has.
func among(table, mounts []Mount) []Mount {
	return filter(mounts, func(m Mount) bool { return slices.Contains(table, m) })
}

func points(mounts []Mount) []string {
	paths := make([]string, len(mounts))
	for i, m := range mounts {
		paths[i] = m.Point
	}
	return paths
}
