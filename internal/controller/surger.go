package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy"
)

const (
	// surgeInterval is how often replacements are looked at.
	surgeInterval = 200 * time.Millisecond
	// surgeRetry is the pause before a step is tried again on a pod that has not changed.
	surgeRetry = 2 * time.Second
)

// surger carries out what surge.go decides. All that it needs is on the pods, so the next
// leader goes on wherever this one stops.
type surger struct {
	recorder
	policy    Policy
	client    client.Client
	fleet     *fleet.Fleet
	deletions *rate.Limiter
	turnLasts func(node string) bool
	// replacedAt has, by UID, since when a pod has had its replacement.
	replacedAt *expiring.Expiring
}

// Reconcile takes a pod whose surge is asked for or under way.
func (s *surger) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := s.fleet.Pod(request.NamespacedName)
	if object == nil || !fleet.DigestPod(object).Surging() {
		return reconcile.Result{}, nil
	}
	a := s.policy.decideSurge(time.Now(), s.stateOf(ctx, fleet.DigestPod(object)))
	if a.kind == "" || (!s.dryRun && a.kind.destroys() && !s.deletions.Allow()) {
		return reconcile.Result{RequeueAfter: surgeInterval}, nil
	}
	a, err := s.act(ctx, a)
	if s.record(ctx, a, err); s.dryRun {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: surgeRetry}, nil
}

func (s *surger) stateOf(ctx context.Context, pod *fleet.PodDigest) surgeState {
	state := surgeState{pod: pod, turnLasts: s.turnLasts(pod.Node), nodeReady: s.fleet.NodeIsReady(pod.Node)}
	if pod.Surge != nil && pod.Surge.ForTurn && state.turnLasts {
		return state
	}
	state.siblings, state.partitioned = s.fleet.Siblings(pod), s.policy.partitioned(digestNodes(s.fleet))
	if node := s.fleet.Node(pod.Node); node != nil {
		state.autoscaled = policy.IsAutoscaled(s.fleet.Snapshot(ctx), node)
	}
	switch since, known := s.replacedAt.Get(pod.UID); {
	case !state.replaced():
		s.replacedAt.Delete(pod.UID)
	case known:
		state.replacedFor = time.Since(since.(time.Time))
	default:
		s.replacedAt.Set(pod.UID, time.Now(), s.policy.SurgeTimeout)
	}
	return state
}

// act returns the step that it took, since a surge may turn out to be ruled out.
func (s *surger) act(ctx context.Context, a action) (action, error) {
	if a.kind == beginSurge {
		pod, err := s.current(ctx, a.pod)
		if err != nil {
			return a, err
		}
		why, err := s.whyNoSurge(ctx, pod)
		if err != nil {
			return a, err
		} else if why == "" {
			return a, s.begin(ctx, pod, false)
		}
		a.kind, a.why = declineSurge, "It is not surged, as "+why+"."
	}
	switch {
	case s.dryRun:
		return a, nil
	case a.kind == declineSurge:
		return a, s.abandon(ctx, a)
	case a.kind == undoSurge:
		return a, s.undo(ctx, a)
	default:
		return a, s.evict(ctx, a)
	}
}

var errPodChanged = errors.New("the pod has changed")

// current returns the whole pod, unless it has changed since it was seen.
func (s *surger) current(ctx context.Context, seen *fleet.PodDigest) (*corev1.Pod, error) {
	pod, err := s.api.Pod(ctx, seen.Namespace, seen.Name)
	if err == nil && pod.ResourceVersion != seen.ResourceVersion {
		return nil, errPodChanged
	}
	return pod, err
}

func (s *surger) whyNoSurge(ctx context.Context, pod *corev1.Pod) (string, error) {
	snapshot := s.fleet.Snapshot(ctx)
	why := policy.WhyNoSurge(snapshot, pod)
	return why, snapshot.TakeErr()
}

// forTurn surges a pod of a node that is Preparing.
func (s *surger) forTurn(ctx context.Context, pod *corev1.Pod) {
	if err := s.begin(ctx, pod, true); !apierrors.IsConflict(err) { // the next pass has the pod as it is now
		s.record(ctx, action{kind: beginSurge, pod: fleet.DigestPod(pod), why: "Its node is about to shut down, and its replacement has to be ready first."}, err)
	}
}

// begin has a pod's ReplicaSet let go of it and make another, unless the pod has changed.
// The ReplicaSet stays an owner, though not the controller. So the pod goes if its
// Deployment is deleted, and tools that prune what has no owner leave it alone.
func (s *surger) begin(ctx context.Context, pod *corev1.Pod, forTurn bool) error {
	snapshot, owner, ready := s.fleet.Snapshot(ctx), metav1.GetControllerOfNoCopy(pod), 1
	wanted := int(ptr.Deref(snapshot.ReplicaSet(pod.Namespace, owner.Name).Spec.Replicas, 1))
	if err := snapshot.TakeErr(); err != nil || s.dryRun {
		return err
	}
	for _, other := range s.fleet.Siblings(fleet.DigestPod(pod)) {
		if other.Ready {
			ready++
		}
	}
	surged := pod.DeepCopy()
	metav1.SetMetaDataAnnotation(&surged.ObjectMeta, api.SurgedAnnotation, string(kube.Encode(podspec.Surge{
		Hash: pod.Labels[podspec.TemplateHash], ReplicaSet: owner.Name, ReplicaSetUID: owner.UID, Workload: podspec.Workload(pod),
		Ready: min(wanted, ready), Since: time.Now().UTC(), ForTurn: forTurn,
	})))
	delete(surged.Labels, podspec.TemplateHash)
	metav1.GetControllerOfNoCopy(surged).Controller = new(false)
	return s.patch(ctx, pod, surged)
}

func (s *surger) patch(ctx context.Context, before, after *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, repeatAfter)
	defer cancel()
	return client.IgnoreNotFound(s.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// abandon ends the request, which tells the guard to let the eviction through.
func (s *surger) abandon(ctx context.Context, a action) error {
	return s.api.SetCondition(ctx, a.pod.Ref(), kube.Condition{
		Type: podspec.SurgeRequested, Reason: podspec.SurgeAbandoned, Message: a.why, IfVersion: a.pod.ResourceVersion,
	})
}

// undo gives a pod back to its ReplicaSet. It ends the request first: the other way round, a
// crash in between would have the pod surged again.
func (s *surger) undo(ctx context.Context, a action) error {
	if a.pod.Request != nil && a.pod.Request.Holds {
		if err := s.abandon(ctx, a); err != nil {
			return err
		}
	}
	pod, err := s.api.Pod(ctx, a.pod.Namespace, a.pod.Name)
	if err != nil {
		return err
	}
	surge, restored := podspec.SurgeOf(pod), pod.DeepCopy()
	if pod.UID != a.pod.UID || surge == nil || pod.DeletionTimestamp != nil {
		return errPodChanged
	}
	delete(restored.Annotations, api.SurgedAnnotation)
	metav1.SetMetaDataLabel(&restored.ObjectMeta, podspec.TemplateHash, surge.Hash)
	if podspec.Owner(pod) == "" { // a pod can have only one controller
		restored.OwnerReferences = append(slices.DeleteFunc(restored.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == surge.ReplicaSetUID }), metav1.OwnerReference{
			APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "ReplicaSet", Name: surge.ReplicaSet, UID: surge.ReplicaSetUID, Controller: new(true),
		})
	}
	return s.patch(ctx, pod, restored)
}

// evict goes through the Eviction API, so that disruption budgets and handovers hold.
func (s *surger) evict(ctx context.Context, a action) error {
	if r := a.pod.Request; r != nil && r.Holds && r.Reason != podspec.SurgeReplaced && a.pod.Ready { // or the guard would refuse this eviction too
		replaced := kube.Condition{Type: podspec.SurgeRequested, Holds: true, Reason: podspec.SurgeReplaced, Message: a.why, Since: r.Since, IfVersion: a.pod.ResourceVersion}
		if err := s.api.SetCondition(ctx, a.pod.Ref(), replaced); err != nil {
			return err
		}
	}
	return s.api.Evict(ctx, a.pod.Ref())
}
