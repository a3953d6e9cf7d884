package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	// surgeTimeout is how long a controller, if there is one, gets to take a request up.
	surgeTimeout = 2 * time.Second
	// stuckTimeout lets a kubelet try a failed pull or start once more, which it does after 10 s.
	stuckTimeout = 25 * time.Second
)

// surgeAnswer is what came of a request for a surge.
type surgeAnswer int

const (
	surgeUnanswered surgeAnswer = iota
	surgeRefused
	surgeTaken
)

// surge asks the controller for a replacement while the pod is still ready, for clients
// that drop an address as soon as it is terminating. It returns when that is ready, or
// with no error if there is no surge to wait for.
func (m *Mover) surge(ctx context.Context, mv *move) (answer surgeAnswer, _ error) {
	request := kube.Condition{Type: podspec.SurgeRequested, Holds: true, Reason: podspec.NodeShutdown, Message: "The node is shutting down."}
	if podspec.IsSurged(mv.pod.Spec) {
		answer = surgeTaken
	}
	if m.journal.Pod(mv.pod.UID()).Result(api.Evict) == api.Done || (answer != surgeTaken && m.cluster.SetCondition(ctx, mv.pod.Ref(), request) != nil) {
		return answer, nil //nolint:nilerr // the eviction alone will do
	}
	asked := time.Now()
	err := m.patience.poll(ctx, func() (bool, error) {
		pod, err := m.cluster.Pod(ctx, mv.pod.Spec.Namespace, mv.pod.Spec.Name)
		switch {
		case errors.Is(err, kube.ErrUnreachable), kube.IsPassing(err):
			return false, err
		case err != nil:
			return true, nil //nolint:nilerr // the eviction alone will do
		case podspec.IsSurged(pod):
			if answer = surgeTaken; pod.DeletionTimestamp != nil {
				return true, nil
			}
			return m.replaced(ctx, mv, false)
		case podspec.Condition(pod, podspec.SurgeRequested).Reason == podspec.SurgeAbandoned:
			answer = surgeRefused
		}
		return pod.DeletionTimestamp != nil || !podspec.Holds(pod, podspec.SurgeRequested) || time.Since(asked) >= surgeTimeout, nil
	})
	return answer, err
}

// withdrawSurge has the controller give a pod back to its owner, if the shutdown was
// cancelled before its eviction. If that fails, the controller's own timeout does.
func (m *Mover) withdrawSurge(ctx context.Context, mv *move) {
	if clock.Closed(m.cancelled) && m.journal.Pod(mv.pod.UID()).Result(api.Evict) != api.Done {
		withdrawRequest(ctx, m.cluster, mv.pod.Ref())
	}
}

func withdrawRequest(ctx context.Context, cluster API, pod kube.Ref) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
	defer cancel()
	_ = cluster.SetCondition(ctx, pod, kube.Condition{Type: podspec.SurgeRequested, Reason: "Cancelled", Message: "The shutdown was cancelled."})
}

// replaced reports whether each of a pod's Services has a ready endpoint on another node,
// or why none will. After an eviction, it goes only by slices that show it. So of two
// nodes that leave at once, at most one finds the other's pod still ready.
func (m *Mover) replaced(ctx context.Context, mv *move, evicted bool) (bool, error) {
	listings, err := m.listings(ctx, mv)
	if err != nil {
		return false, err
	}
	if evicted && slices.ContainsFunc(listings, func(l Listing) bool { return !l.Terminating }) {
		return false, m.whyNoRoom(ctx)
	}
	last := slices.DeleteFunc(listings, Listing.Elsewhere)
	if len(last) == 0 {
		return true, nil
	}
	if m.journal.Pod(mv.pod.UID()).Result(api.Wait) != api.Waiting {
		mv.Services = slices.Clone(mv.Services)
		for i, s := range mv.Services {
			mv.Services[i].Elsewhere = !slices.ContainsFunc(last, func(l Listing) bool { return l.Service == s.Name })
		}
		m.waiting(mv, api.Wait, "for Service "+api.Some(mv.Last())+" to have a ready endpoint on another node")
	}
	why := m.whyNoReplacementComes(ctx, mv)
	if why == nil && m.noneIsStarting(ctx, mv) {
		why = errors.New("its owner makes no replacement")
	}
	if why == nil || errors.Is(why, errNoRoom) {
		mv.stuckSince = time.Time{}
	} else if mv.stuckSince = cmp.Or(mv.stuckSince, time.Now()); time.Since(mv.stuckSince) < stuckTimeout {
		return false, nil
	}
	return false, why
}

// listings falls back on Endpoints, which a kubelet may read. Those leave a terminating pod
// out, so they cannot show that an eviction has reached them.
func (m *Mover) listings(ctx context.Context, mv *move) (listings []Listing, _ error) {
	list, err := m.cluster.EndpointSlices(ctx, mv.pod.Spec.Namespace)
	if !errors.Is(err, kube.ErrNoRole) {
		return IndexEndpoints(list)[mv.pod.Object], err
	}
	for _, s := range mv.Services {
		if served, err := m.cluster.ServedElsewhere(ctx, mv.pod.Spec.Namespace, s.Name); err != nil && !kube.IsGone(err) {
			return nil, err
		} else if err == nil && !served {
			listings = append(listings, Listing{Service: s.Name, Terminating: true})
		}
	}
	return listings, nil
}

// noneIsStarting reports whether mv's workload is known to have no pod that could take over,
// as when it has been deleted or scaled down.
func (m *Mover) noneIsStarting(ctx context.Context, mv *move) bool {
	siblings, err := m.cluster.Siblings(ctx, mv.pod.Spec)
	return err == nil && !slices.ContainsFunc(siblings, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && !podspec.IsFinished(&pod) && !podspec.IsReady(&pod)
	})
}

func (m *Mover) whyNoRoom(ctx context.Context) error {
	if others, err := m.cluster.OtherNodes(ctx); err == nil && !others.TakePods {
		return errNoRoom
	}
	return nil
}

// whyNoReplacementComes returns nil while one is on its way.
func (m *Mover) whyNoReplacementComes(ctx context.Context, mv *move) error {
	if err := m.whyNoRoom(ctx); err != nil {
		return err
	}
	return stuckReplacement(ctx, m.cluster, mv.pod.Spec, m.journal.At(0))
}

// stuckReplacement says what holds up the pods that old's workload has made since then. It
// takes all of them to be stuck, since any one would do.
func stuckReplacement(ctx context.Context, cluster API, old *corev1.Pod, since time.Time) (why error) {
	siblings, _ := cluster.Siblings(ctx, old) // without them, the wait runs its course
	for i := range siblings {
		pod := &siblings[i]
		if pod.DeletionTimestamp != nil || podspec.IsFinished(pod) || (pod.Spec.NodeName != "" && pod.Spec.NodeName == old.Spec.NodeName && podspec.IsReady(pod)) {
			continue
		}
		stuck := whyStuck(pod, old.Spec.NodeName)
		if stuck == "" && !podspec.IsReady(pod) {
			return nil
		} else if stuck != "" && !pod.CreationTimestamp.Time.Before(since.Truncate(time.Second)) {
			why = fmt.Errorf("its replacement %s %s", pod.Name, stuck)
		}
	}
	return why
}

// whyStuck is empty for a pod that may yet turn ready.
func whyStuck(pod *corev1.Pod, here string) string {
	if c := podspec.Condition(pod, corev1.PodScheduled); c.Reason == corev1.PodReasonUnschedulable && pod.Status.NominatedNodeName == "" {
		return "cannot be scheduled"
	}
	if here != "" && pod.Spec.NodeName == here && len(pod.Status.ContainerStatuses) == 0 {
		return "is on this node"
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := s.State.Waiting; w != nil && slices.Contains(stuckReasons, w.Reason) {
			return "is in " + w.Reason
		}
	}
	return ""
}

var stuckReasons = []string{"CrashLoopBackOff", "CreateContainerConfigError", "ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff", "InvalidImageName"}
