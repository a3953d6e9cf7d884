package shutdown

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

const unmountTimeout = 20 * time.Second

// cleanUp follows the end of pod's last container. The sandbox goes last: a
// resumed shutdown finds a pod by it.
func (r *Run) cleanUp(ctx context.Context, pod inventory.Pod) {
	patience := ordering.Never
	if released := r.release(ctx, pod, r.unmount(ctx, pod)); r.goingDown() && !released && !podspec.IsJob(pod.Spec) {
		patience = lastTurnPatience
	}
	r.stopSandboxes(ctx, pod, patience)
}

func (r *Run) releasable(pod inventory.Pod) bool {
	owner := podspec.Owner(pod.Spec)
	return r.node.Release && pod.Object != "" && (owner == "ReplicaSet" || owner == "StatefulSet")
}

// release deletes pod if it can move, and reports whether it did.
func (r *Run) release(ctx context.Context, pod inventory.Pod, unmounted bool) bool {
	if !r.releasable(pod) {
		return false
	}
	err := r.immovable(ctx, pod, unmounted)
	if err == nil {
		err = r.node.Cluster.Delete(ctx, pod.Ref())
	}
	r.step(pod.UID(), report.Release, err, "deleted, to be replaced on another node")
	return err == nil
}

func (r *Run) unmount(ctx context.Context, pod inventory.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, unmountTimeout)
	defer cancel()
	n, err := r.node.Volumes.Unmount(ctx, pod.UID())
	if n > 0 || err != nil {
		r.step(pod.UID(), report.Unmount, err, fmt.Sprintf("synced and removed %d mount(s)", n))
	}
	return err == nil
}

// immovable says why pod has to keep its object and start again in place.
func (r *Run) immovable(ctx context.Context, pod inventory.Pod, unmounted bool) error {
	switch {
	case r.survey.allInOne:
		return skipped("the way to the API server is paused with the kubelet")
	case !unmounted:
		return skipped("a volume may still be mounted here")
	}
	if podspec.Owner(pod.Spec) == "StatefulSet" {
		for _, v := range pod.Spec.Spec.Volumes {
			if local, err := r.isLocal(ctx, pod, v); err != nil {
				return skipped("cannot tell where volume %s is: %w", v.Name, err)
			} else if local {
				return skipped("volume %s has data on this node", v.Name)
			}
		}
	}
	if err := r.node.Cluster.OtherNodeReady(ctx); err != nil {
		return skipped("%w", err)
	}
	return nil
}

// systemDirs are on every node, and hold none of a pod's data.
var systemDirs = []string{"/etc/", "/proc/", "/run/", "/sys/", "/usr/", "/var/log/", "/var/run/"}

func (r *Run) isLocal(ctx context.Context, pod inventory.Pod, v corev1.Volume) (bool, error) {
	if v.PersistentVolumeClaim != nil {
		return r.node.Cluster.ClaimIsLocal(ctx, pod.Spec.Namespace, v.PersistentVolumeClaim.ClaimName)
	}
	if v.HostPath != nil {
		return !slices.ContainsFunc(systemDirs, func(dir string) bool { return strings.HasPrefix(path.Clean(v.HostPath.Path)+"/", dir) }), nil
	}
	return v.Ephemeral != nil || (v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault), nil
}
