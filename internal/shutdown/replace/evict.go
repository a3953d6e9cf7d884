package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

const (
	// staleStatus is how long a budget's status may lag behind its pods.
	staleStatus = 1500 * time.Millisecond
	// lastAnswerTime is how long an eviction may take once its pod's time for waiting is up.
	lastAnswerTime = 3 * time.Second
)

// BudgetKind is the kind of a disruption budget, as the subject of a harm.
const BudgetKind = "PodDisruptionBudget"

// evict gets the consent of a pod's disruption budget, or gives up on that and says so. It returns an error if the
// pod's owner has not been told to replace it.
func (m *Mover) evict(ctx, waiting context.Context, mv *move, how graph.Eviction) error {
	if how == graph.NoEviction || ctx.Err() != nil {
		return ctx.Err()
	}
	m.awaitEarlier(waiting, mv)
	a := &attempts{move: mv, dryRun: how == graph.DryRun, budget: mv.DisruptionBudget}
	err := m.awaitConsent(ctx, waiting, a)
	switch uid := mv.pod.UID(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		m.granted(a)
		return nil
	case (a.refused || mv.DisruptionBudget != "") && m.mayCallOff(mv, graph.ExhaustedFinding):
		err = fmt.Errorf("pod %s lacks the consent of %s, as %w", podspec.Key(mv.pod.Spec), a.budgetName(), err)
		m.journal.Step(uid, api.Evict, err, "")
		m.callOff(err)
		return err
	case a.refused:
		m.journal.Step(uid, api.Evict, fmt.Errorf("it stops against %s, as %w", a.budgetName(), err), "")
		m.journal.Harm(a.breach())
	case a.isNamed() && podspec.IsReady(mv.pod.Spec):
		m.journal.Step(uid, api.Evict, fmt.Errorf("it stops without the consent of %s, as %w", a.budgetName(), err), "")
		m.journal.Harm(a.breach())
	default:
		m.journal.Step(uid, api.Evict, err, "")
	}
	if how == graph.EvictFirst || (how == graph.EvictInWave && podspec.Owner(mv.pod.Spec) == "ReplicaSet") { // it stops either way, so its replacement had better start
		return m.cluster.DeleteWithGrace(ctx, mv.pod.Ref(), mv.grace())
	}
	return err
}

// attempts is what a pod's requests for an eviction have shown.
type attempts struct {
	*move
	dryRun bool
	// budget is the move's, or the one that a refusal named.
	budget  string
	refused bool
	// failure is the error of the last attempt, if that was no refusal.
	failure error
}

func (a *attempts) isNamed() bool { return a.budget != "" && a.budget != graph.UnknownBudget }

func (a *attempts) budgetName() string {
	if !a.isNamed() {
		return "its disruption budget"
	}
	return "disruption budget " + a.pod.Spec.Namespace + "/" + a.budget
}

func (a *attempts) breach() api.Harm {
	pod, subject := a.pod.Spec, "Pod "+podspec.Key(a.pod.Spec)
	message := subject + " stopped although its eviction was refused."
	if a.isNamed() {
		subject = BudgetKind + " " + pod.Namespace + "/" + a.budget
		message = subject + " did not allow pod " + pod.Name + " to stop."
		if !a.refused {
			message = subject + " could not be asked before pod " + pod.Name + " stopped."
		}
	}
	return api.Harm{ID: api.HarmBudget, Subject: subject, Namespace: pod.Namespace, Pod: pod.Name, Message: message}
}

// granted says nothing of a dry run for a pod that may have no disruption budget at all.
func (m *Mover) granted(a *attempts) {
	if !a.dryRun {
		m.journal.Step(a.pod.UID(), api.Evict, nil, "evicted")
	} else if a.isNamed() || m.journal.Pod(a.pod.UID()).Result(api.Evict) == api.Waiting {
		m.journal.Step(a.pod.UID(), api.Evict, nil, a.budgetName()+" allows it to stop; it keeps its object for now")
	}
}

// mayCallOff reports whether the shutdown had better end than do mv's pod the harm of that finding.
func (m *Mover) mayCallOff(mv *move, finding string) bool {
	status := m.journal.Status()
	return status.IsOptional() && !status.Accepts(mv.pod.Spec, finding) && !slices.Contains(status.Decisions[mv.pod.Object].Accepted, finding)
}

// grace is never 0, with which the object would go at once.
func (mv *move) grace() time.Duration { return max(time.Second, podspec.Grace(mv.pod.Spec)) }

// awaitConsent asks for the eviction until it is granted, or there is no point in asking.
func (m *Mover) awaitConsent(ctx, waiting context.Context, a *attempts) error {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(waiting, func() { clock.Sleep(asking, lastAnswerTime); cancel() })()
	err := m.patience.poll(waiting, func() (bool, error) {
		err := m.cluster.EvictWithGrace(asking, a.pod.Ref(), a.grace(), a.dryRun)
		switch a.failure = nil; {
		case errors.Is(err, kube.ErrNotNow):
			return false, m.putOff(a, err)
		case a.DisruptionBudget == "" || !mayPass(err) || m.journal.Status().Force || !m.serverWorks(asking, a.move):
			return true, err
		}
		// No answer is no consent.
		if a.failure = err; m.journal.Pod(a.pod.UID()).Result(api.Evict) != api.Waiting {
			m.waiting(a.move, api.Evict, "for the consent of "+a.budgetName()+", but its eviction fails: "+err.Error())
		}
		return false, nil
	})
	if err != nil && a.failure != nil {
		return fmt.Errorf("its eviction kept failing (%v), and %w", a.failure, err) //nolint:errorlint // the end of the wait decides how the step counts
	}
	return err
}

// mayPass leaves an API server that is gone to [patience].
func mayPass(evictionErr error) bool {
	gone := errors.Is(evictionErr, kube.ErrUnreachable) && !errors.Is(evictionErr, kube.ErrSlow)
	return evictionErr != nil && !gone && !errors.Is(evictionErr, kube.ErrNeverEvicts)
}

// serverWorks tells an eviction that fails from an API server at which everything does. That
// is left to [patience] too, as the whole cluster may be going down.
func (m *Mover) serverWorks(ctx context.Context, mv *move) bool {
	_, err := m.cluster.Pod(ctx, mv.pod.Spec.Namespace, mv.pod.Spec.Name)
	return err == nil
}

// putOff takes a refusal, and returns nil while it is worth asking again.
func (m *Mover) putOff(a *attempts, refusal error) error {
	if !podspec.IsReady(a.pod.Spec) { // its budget is no better off while it runs
		return journal.Skipped("its eviction was refused, but it is not ready")
	}
	if standing, ok := errors.AsType[kube.Standing](refusal); ok {
		a.budget = standing.Name
	}
	if !a.refused {
		m.waiting(a.move, api.Evict, "for the consent of "+a.budgetName())
	}
	switch a.refused = true; {
	case m.journal.Status().Force:
		return errors.New("--force was given")
	case a.BudgetIsSpent:
		return errors.New("that budget would not allow it however long this node waited")
	default:
		return nil
	}
}

// earlier returns the moves that are evicted before mv, so that every node takes
// the budgets of a wave in the same order. A pod that stays holds its budget until its
// node is back, so two nodes that took two budgets in opposite orders would each wait for the other.
func (m *Mover) earlier(mv *move) (earlier []*move) {
	for _, other := range m.moves {
		if mv.asksInWave() && other.asksInWave() && other.group == mv.group && cmp.Or(cmp.Compare(other.key(), mv.key()), cmp.Compare(other.pod.UID(), mv.pod.UID())) < 0 {
			earlier = append(earlier, other)
		}
	}
	return earlier
}

func (mv *move) asksInWave() bool {
	return mv.DisruptionBudget != "" && (mv.Eviction == graph.DryRun || mv.Eviction == graph.EvictInWave)
}

func (mv *move) key() string {
	if mv.DisruptionBudget == graph.UnknownBudget {
		return podspec.Workload(mv.pod.Spec)
	}
	return mv.pod.Spec.Namespace + "/" + mv.DisruptionBudget
}

func (m *Mover) awaitEarlier(ctx context.Context, mv *move) {
	var unseen bool
	for _, other := range m.earlier(mv) {
		select {
		case <-other.consented:
		case <-ctx.Done():
		}
		// A dry run takes nothing from the budget, which has yet to see the other pod go.
		if other.key() == mv.key() && other.Eviction == graph.DryRun && mv.DisruptionBudget != graph.UnknownBudget {
			for m.journal.Pod(other.pod.UID()).State.Before(api.Withdrawn) && clock.Sleep(ctx, pollInterval) {
				continue
			}
			unseen = true
		}
	}
	if unseen {
		clock.Sleep(ctx, staleStatus)
	}
}
