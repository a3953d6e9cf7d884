package podstop

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/ordering"
)

// reactionTime is how long a running kubelet may take to act on a deletion.
const reactionTime = 2 * time.Second

// acknowledged reports whether the kubelet has reported on pod since its deletion, which
// raised its generation. It begins the hooks as it makes that report.
func acknowledged(pod inventory.Pod) bool {
	return pod.Spec.Generation > 0 && pod.Spec.Status.ObservedGeneration >= pod.Spec.Generation
}

// KubeletIsReacting reports whether a running kubelet may be about to begin a hook of
// pod's. Pausing it now would leave no evidence either way.
func KubeletIsReacting(pod inventory.Pod) bool {
	return pod.Spec.DeletionTimestamp != nil && !acknowledged(pod) && time.Since(pod.DeletedAt) < reactionTime &&
		slices.ContainsFunc(pod.Graph().Containers, func(c ordering.Container) bool { return c.HasHook && !c.Stopped })
}

// KubeletBegan reports whether a kubelet has begun to stop a deleted pod, and writes
// down how that is known. kubeletRan says whether one was running until just now.
func (s *Stopper) KubeletBegan(ctx context.Context, pod inventory.Pod, kubeletRan bool) bool {
	note := func(err error, detail string) { s.Journal.Step(pod.UID(), api.Fence, err, detail) }
	switch {
	case acknowledged(pod):
		note(nil, "the kubelet had begun to stop it, as its status shows")
	case s.hookRuns(ctx, pod):
		note(nil, "the kubelet had begun to stop it, as its hook was running")
	case pod.Spec.Status.ObservedGeneration > 0:
		note(nil, "it was deleted, but its status shows that the kubelet had not begun to stop it")
		return false
	case kubeletRan && time.Since(pod.DeletedAt) >= reactionTime:
		note(journal.Unconfirmed(errors.New("it was deleted while the kubelet ran, so the kubelet is assumed to have begun its hooks")), "")
	default: // a kubelet that came back would run the hooks as well
		note(journal.Unconfirmed(errors.New("it was deleted, and the kubelet is assumed not to have begun its hooks")), "")
		return false
	}
	return true
}

func (s *Stopper) hookRuns(ctx context.Context, pod inventory.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for name, instance := range pod.Running {
		if hook := podspec.PreStop(podspec.Container(pod.Spec, name)); hook != nil && hook.Exec != nil {
			if runs, _ := s.Runtime.HasExecs(ctx, instance.ID); runs { // a runtime that cannot tell gives no evidence
				return true
			}
		}
	}
	return false
}
