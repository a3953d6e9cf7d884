package podstop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
)

// JobAPI ends a pod that runs to completion in the API server. See [kube.Client].
type JobAPI interface {
	Fail(ctx context.Context, pod kube.Ref) error
	Succeed(ctx context.Context, pod kube.Ref) error
}

// workOf returns, by name, the IDs of the containers whose exit codes decide whether
// pod succeeded.
func workOf(pod inventory.Pod) map[string]string {
	work := maps.Clone(pod.Latest)
	for c, role := range podspec.Containers(pod.Spec) {
		if role == ordering.Sidecar || role == ordering.Ephemeral {
			delete(work, c.Name)
		}
	}
	return work
}

// withoutFinished leaves out the work that has ended since pod was listed, so that it
// is not taken for interrupted.
func (s *Stopper) withoutFinished(ctx context.Context, pod inventory.Pod) inventory.Pod {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	pod.Running = maps.Clone(pod.Running)
	for name, id := range workOf(pod) {
		if status, err := s.Runtime.Status(ctx, id); err == nil && !status.Running {
			delete(pod.Running, name)
		}
	}
	return pod
}

// watchJob settles a Job as soon as its work has ended. Its sidecars may take long, and
// the power may go before they have ended.
func (s *Stopper) watchJob(ctx context.Context, pod inventory.Pod) (stop func()) {
	watching, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for name, id := range workOf(pod) {
			for pod.Running[name].ID != "" && !s.Journal.Container(id).Ended {
				if !clock.Sleep(watching, 50*time.Millisecond) {
					return
				}
			}
		}
		s.SettleJob(ctx, pod)
	})
	return func() { cancel(); wg.Wait() }
}

// SettleJob has a pod that runs to completion count for what it did, whoever owns it. One
// that was interrupted would count as succeeded if its containers exited 0 on the signal.
// One that finished by itself would run again if the node did not come back.
func (s *Stopper) SettleJob(ctx context.Context, pod inventory.Pod) {
	if !podspec.RunsToCompletion(pod.Spec) || s.Journal.Pod(pod.UID()).Result(api.Release) == api.Done {
		return
	}
	interrupted := s.interrupted(pod)
	switch {
	case len(interrupted) == 0:
		if s.succeeded(ctx, pod) {
			s.Journal.Step(pod.UID(), api.Release, s.Jobs.Succeed(ctx, pod.Ref()), "it finished by itself, and counts as succeeded")
		}
	case pod.Object != "" && !podspec.IsStatic(pod.Spec) && !podspec.ResumesInPlace(pod.Spec) && s.Jobs.Fail(ctx, pod.Ref()) == nil:
		s.Journal.Step(pod.UID(), api.Release, nil, "failed as disrupted, so that it does not count as succeeded")
	default:
		s.Journal.Step(pod.UID(), api.Release, s.removeCleanExits(ctx, interrupted), "left the runtime no record of a clean exit, so that it does not count as succeeded")
	}
}

// Interrupted reports whether any of pod's work was told to stop.
func (s *Stopper) Interrupted(pod inventory.Pod) bool { return len(s.interrupted(pod)) > 0 }

// interrupted returns the IDs of the work that got a signal, or a hook that may have
// told it to quit.
func (s *Stopper) interrupted(pod inventory.Pod) (ids []string) {
	for name, id := range workOf(pod) {
		_, hooked := s.Marks.hookAge(id)
		c, spec := s.Journal.Pod(pod.UID()).Container(name), podspec.Container(pod.Spec, name)
		hooked = (hooked || (c != nil && c.PreStop != nil)) && (spec == nil || !podspec.OnlySleeps(podspec.PreStop(spec)))
		if hooked || s.Marks.signalled(id) || (c != nil && c.SignalPath != "") {
			ids = append(ids, id)
		}
	}
	return ids
}

// succeeded reports whether every main container exited 0, one of them in the course of
// this stop, while nobody else was stopping the pod.
func (s *Stopper) succeeded(ctx context.Context, pod inventory.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, restartTime)
	defer cancel()
	if pod.Source != inventory.FromAPI || pod.MaybeSignalled || pod.Spec.DeletionTimestamp != nil || podspec.Holds(pod.Spec, corev1.DisruptionTarget) || podspec.IsFinished(pod.Spec) {
		return false
	}
	seen := false
	for _, c := range pod.Spec.Spec.Containers {
		id := pod.Latest[c.Name]
		if s.Journal.Container(id).Ended && s.Exits.AwaitRecord(ctx, id) != nil {
			return false
		}
		if status, err := s.Runtime.Status(ctx, id); id == "" || err != nil || status.Running || status.ExitCode != 0 || status.FinishedAt.Unix() <= 0 {
			return false
		}
		seen = seen || s.Journal.Pod(pod.UID()).Container(c.Name) != nil
	}
	return seen
}

// removeCleanExits has the kubelet fail the pod or run the containers again. No other
// record is ever removed.
func (s *Stopper) removeCleanExits(ctx context.Context, ids []string) (err error) {
	for _, id := range ids {
		if s.Journal.Container(id).Ended {
			err = cmp.Or(err, s.awaitRecord(ctx, id, recordTimeout))
		}
		err = cmp.Or(err, s.removeCleanExit(ctx, id))
	}
	if err != nil {
		return fmt.Errorf("it may count as succeeded: %w", err)
	}
	return nil
}

func (s *Stopper) removeCleanExit(ctx context.Context, id string) error {
	if err := s.awaitRuntime(ctx, 0); err != nil {
		return err
	}
	status, err := s.Runtime.Status(ctx, id)
	if err == nil && (status.Running || status.ExitCode == 0) {
		return s.Runtime.RemoveContainer(ctx, id)
	}
	return err
}
