// Package release lets go of a stopped pod: it unmounts its volumes and, if the pod can
// move, deletes it so that it is replaced on another node.
//
// It touches that pod's mounts and its object, and reads Nodes, claims and volumes.
package release

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

const unmountTimeout = 20 * time.Second

// API is what a Releaser asks of the API server. See [kube.Client].
type API interface {
	Delete(ctx context.Context, pod kube.Ref) error
	OtherNodeReady(ctx context.Context) error
	ClaimIsLocal(ctx context.Context, namespace, name string) (bool, error)
}

// Unmounter unmounts a pod's network volumes. See package volumes.
type Unmounter interface {
	Unmount(ctx context.Context, podUID string) (int, error)
}

// Releaser is that of one shutdown.
type Releaser struct {
	API     API
	Volumes Unmounter
	Journal *journal.Journal
	// Delete allows deleting pods.
	Delete  bool
	Profile node.Profile
}

// Release follows the end of pod's last container.
func (r Releaser) Release(ctx context.Context, pod inventory.Pod) {
	unmounted := r.unmount(ctx, pod)
	if owner := podspec.Owner(pod.Spec); !r.Delete || pod.Object == "" || (owner != "ReplicaSet" && owner != "StatefulSet") {
		return
	}
	err := journal.Skipped("a volume may still be mounted here")
	if unmounted {
		err = r.whyStays(ctx, pod)
	}
	if err == nil {
		err = r.API.Delete(ctx, pod.Ref())
	}
	r.Journal.Step(pod.UID(), report.Release, err, "deleted, to be replaced on another node")
}

func (r Releaser) unmount(ctx context.Context, pod inventory.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, unmountTimeout)
	defer cancel()
	n, err := r.Volumes.Unmount(ctx, pod.UID())
	if n > 0 || err != nil {
		r.Journal.Step(pod.UID(), report.Unmount, err, fmt.Sprintf("synced and removed %d mount(s)", n))
	}
	return err == nil
}

// whyStays says why pod has to keep its object and start again in place.
func (r Releaser) whyStays(ctx context.Context, pod inventory.Pod) error {
	if r.Profile.PausesNetwork {
		return journal.Skipped("the way to the API server is paused with the kubelet")
	}
	if podspec.Owner(pod.Spec) == "StatefulSet" {
		for _, v := range pod.Spec.Spec.Volumes {
			if local, err := r.isLocal(ctx, pod, v); err != nil {
				return journal.Skipped("cannot tell where volume %s is: %w", v.Name, err)
			} else if local {
				return journal.Skipped("volume %s has data on this node", v.Name)
			}
		}
	}
	if err := r.API.OtherNodeReady(ctx); err != nil {
		return journal.Skipped("%w", err)
	}
	return nil
}

// systemDirs are on every node, and hold none of a pod's data.
var systemDirs = []string{"/etc/", "/proc/", "/run/", "/sys/", "/usr/", "/var/log/", "/var/run/"}

func (r Releaser) isLocal(ctx context.Context, pod inventory.Pod, v corev1.Volume) (bool, error) {
	if v.PersistentVolumeClaim != nil {
		return r.API.ClaimIsLocal(ctx, pod.Spec.Namespace, v.PersistentVolumeClaim.ClaimName)
	}
	if v.HostPath != nil {
		return !slices.ContainsFunc(systemDirs, func(dir string) bool { return strings.HasPrefix(path.Clean(v.HostPath.Path)+"/", dir) }), nil
	}
	return v.Ephemeral != nil || (v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault), nil
}
