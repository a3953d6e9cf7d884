// Package release lets go of a stopped pod: it unmounts its volumes and, if the pod can
// move, deletes it so that it is replaced on another node.
//
// It touches that pod's mounts, its object and its volumes' entries in the Node's status,
// and reads claims and volumes.
package release

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/volumes"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

const unmountTimeout = 20 * time.Second

// API is what a Releaser asks of the API server. See package cluster.
type API interface {
	Delete(ctx context.Context, pod kube.Ref) error
	MarkStopped(ctx context.Context, ref kube.Ref, pod *corev1.Pod) error
	ClaimIsLocal(ctx context.Context, namespace, name string) (bool, error)
	ClearVolumesInUse(ctx context.Context, names []string) (cleared int, err error)
}

// Unmounter unmounts a pod's network volumes. See package volumes.
type Unmounter interface {
	Unmount(ctx context.Context, podUID string) (volumes.Released, error)
}

// Releaser is that of one shutdown.
type Releaser struct {
	API     API
	Volumes Unmounter
	Journal *journal.Journal
	// Delete allows deleting pods, and Evicts doing so without the controller's word that another node has room.
	Delete, Evicts bool
	Profile        node.Profile
}

// Release follows the end of pod's last container.
func (r Releaser) Release(ctx context.Context, pod inventory.Pod, move graph.Move) {
	unmounted, evictedFirst := r.unmount(ctx, pod), move.Eviction == graph.EvictFirst
	if owner := podspec.Owner(pod.Spec); !r.Delete || pod.Object == "" || (owner != "ReplicaSet" && owner != "StatefulSet" && !evictedFirst) {
		return
	}
	err := journal.Skipped("a volume may still be mounted here")
	if unmounted && evictedFirst {
		err = nil
	} else if unmounted {
		err = r.whyStays(ctx, pod, move)
	}
	if err == nil {
		err = r.API.Delete(ctx, pod.Ref())
	}
	r.Journal.Step(pod.UID(), api.Release, err, "deleted, so that its owner can replace it")
}

// MarkStopped corrects the status of a pod that keeps its object. Nothing depends on that,
// so a failure is not reported.
func (r Releaser) MarkStopped(ctx context.Context, pod inventory.Pod) {
	if pod.Object != "" && pod.Source != inventory.FromCache && !r.Profile.PausesNetwork && r.Journal.Pod(pod.UID()).Result(api.Release) != api.Done {
		_ = r.API.MarkStopped(ctx, pod.Ref(), pod.Spec)
	}
}

func (r Releaser) unmount(ctx context.Context, pod inventory.Pod) bool {
	unmounting, cancel := context.WithTimeout(ctx, unmountTimeout)
	defer cancel()
	released, err := r.Volumes.Unmount(unmounting, pod.UID())
	if released.Mounts > 0 || err != nil {
		r.Journal.Step(pod.UID(), api.Unmount, err, fmt.Sprintf("synced and removed %d mount(s)", released.Mounts)+r.allowDetach(ctx, released))
	}
	return err == nil
}

// allowDetach returns what the report has to add. A failure only delays a volume's move,
// and so does not keep its pod here.
func (r Releaser) allowDetach(ctx context.Context, released volumes.Released) (detail string) {
	err := released.DriverErr
	if len(released.Detachable) > 0 && !r.Profile.PausesNetwork {
		if cleared, clearErr := r.API.ClearVolumesInUse(ctx, released.Detachable); clearErr != nil {
			err = errors.Join(err, clearErr)
		} else if cleared > 0 {
			detail = fmt.Sprintf(", and cleared %d volume(s) from volumesInUse", cleared)
		}
	}
	if err != nil {
		detail += "; an attached volume stays in volumesInUse: " + strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return detail
}

// whyStays says why pod has to keep its object and start again in place.
func (r Releaser) whyStays(ctx context.Context, pod inventory.Pod, move graph.Move) error {
	if r.Profile.PausesNetwork {
		return journal.Skipped("the way to the API server is paused with the kubelet")
	}
	decision, vetted := r.Journal.Status().Decisions[pod.Object]
	isLocal := func(claim string) (bool, error) { return r.API.ClaimIsLocal(ctx, pod.Spec.Namespace, claim) }
	if decision.Fate == api.Moves { // only the controller sees that other nodes meet a volume's affinity
		isLocal = nil
	}
	switch why := podspec.WhyHeld(pod.Spec, isLocal); {
	case why != "":
		return journal.Skipped("%s", why)
	case move.NoMove != "":
		return journal.Skipped("%s", move.NoMove)
	case !vetted && !r.Evicts:
		return journal.Skipped("no controller has said that another node can take it")
	default: // if there is no other node, its successor starts here after the boot
		return nil
	}
}
