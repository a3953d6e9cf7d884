package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// systemDirs are on every node, and hold none of a pod's data.
var systemDirs = []string{"/etc/", "/proc/", "/run/", "/sys/", "/usr/", "/var/log/", "/var/run/"}

// isScratch reports whether v's data is deleted with the pod's object.
func isScratch(v corev1.Volume) bool {
	return v.Ephemeral != nil || (v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault)
}

// HasScratchData reports whether pod has data that outlives a reboot, but not its object.
func HasScratchData(pod *corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, isScratch) }

// NodeData names a volume whose data a successor of pod might not find, or is empty.
// A claim does not count: its successor is scheduled to wherever the volume is.
func NodeData(pod *corev1.Pod) string {
	for _, v := range pod.Spec.Volumes {
		onHost := v.HostPath != nil && !slices.ContainsFunc(systemDirs, func(dir string) bool { return strings.HasPrefix(path.Clean(v.HostPath.Path)+"/", dir) })
		if onHost || isScratch(v) {
			return v.Name
		}
	}
	return ""
}
