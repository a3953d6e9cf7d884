package ordering

import "time"

// KubeletVersion is the minor version of a kubelet: 34 for 1.34. The zero
// value stands for a current one. [KubeletVersion.WithPatch] narrows it to one
// release; compare such values by [KubeletVersion.Minor].
type KubeletVersion int

// OldestKubelet is the oldest version modelled. Earlier ones did not count a
// hook against the grace period.
const OldestKubelet KubeletVersion = 28

// minorBits hold the minor version. The bits above them hold the patch number
// plus one, so that a plain minor version has none.
const minorBits = 16

// WithPatch returns one release of v's minor version: 1.30.3 for 30 and 3.
func (v KubeletVersion) WithPatch(patch int) KubeletVersion {
	return v.Minor() | KubeletVersion(patch+1)<<minorBits
}

// Minor returns v without its patch number.
func (v KubeletVersion) Minor() KubeletVersion { return v & (1<<minorBits - 1) }

func (v KubeletVersion) patch() (patch int, known bool) {
	return int(v>>minorBits) - 1, v != v.Minor()
}

func (v KubeletVersion) upTo(minor KubeletVersion) bool { return v.Minor() != 0 && v.Minor() <= minor }

// Order is how this kubelet orders sidecars. Releases 1.29.8 and 1.30.4 ended
// the wait for a sidecar that is not running (kubernetes/kubernetes#125935).
// Without a patch number, 1.29 is taken to lack that fix and 1.30 to have it.
func (v KubeletVersion) Order() Order {
	switch patch, known := v.patch(); {
	case v.Minor() == 28:
		return Unordered
	case v.Minor() == 29 && (!known || patch < 8), v.Minor() == 30 && known && patch < 4:
		return Kubelet129
	default:
		return Kubelet
	}
}

// Sleeps reports whether this kubelet carries out a hook's sleep action with
// its default feature gates. PodLifecycleSleepAction is on from 1.30.
func (v KubeletVersion) Sleeps() bool { return !v.upTo(29) }

// Grace is the grace period this kubelet gives a pod whose spec asks for spec.
// Each request, from a deletion or a node shutdown, replaces the spec's value,
// even by a longer one, and the shortest request wins. Zero is never a kill
// without warning: it means one second, or up to 1.30 the spec's value.
func (v KubeletVersion) Grace(spec time.Duration, requests ...time.Duration) time.Duration {
	var grace time.Duration
	for _, request := range requests {
		if grace == 0 || request < grace {
			grace = request
		}
	}
	if len(requests) == 0 || (grace == 0 && v.upTo(30)) {
		grace = spec
	}
	return max(time.Second, grace)
}
