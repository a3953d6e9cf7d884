package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// staleStatus is how long a budget's status may lag behind its pods.
const staleStatus = 1500 * time.Millisecond

// evict takes a pod's turn, or gives up on that and says so. It returns an error if the
// pod's owner has not been told to replace it.
func (m *Mover) evict(ctx, waiting context.Context, mv *move) error {
	if mv.Eviction == graph.NoEviction || ctx.Err() != nil {
		return ctx.Err()
	}
	m.awaitEarlier(waiting, mv)
	refused, err := m.awaitTurn(ctx, waiting, mv)
	switch uid := mv.pod.UID(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		m.granted(mv, refused)
		return nil
	case (refused || mv.Budget != "") && m.mayCallOff(mv):
		m.journal.Step(uid, api.Evict, fmt.Errorf("the shutdown is called off for %s, as %w", budgetName(mv), err), "")
		m.callOff()
		return err
	case refused:
		m.journal.Step(uid, api.Evict, fmt.Errorf("it stops against %s, as %w", budgetName(mv), err), "")
	default:
		m.journal.Step(uid, api.Evict, err, "")
	}
	if mv.Eviction == graph.EvictFirst { // it stops either way, so its replacement had better start
		return m.cluster.DeleteWithGrace(ctx, mv.pod.Ref(), mv.grace())
	}
	return err
}

// granted says nothing of a dry run for a pod that may have no disruption budget at all.
func (m *Mover) granted(mv *move, refusedFirst bool) {
	if mv.Eviction != graph.DryRun {
		m.journal.Step(mv.pod.UID(), api.Evict, nil, "evicted")
	} else if refusedFirst || mv.Budget != graph.UnknownBudget {
		m.journal.Step(mv.pod.UID(), api.Evict, nil, budgetName(mv)+" allows it to stop; it keeps its object for now")
	}
}

// mayCallOff reports whether the shutdown had better end than stop mv's pod without its budget's consent.
func (m *Mover) mayCallOff(mv *move) bool {
	return m.journal.Status().IsOptional() && !podspec.Ignores(mv.pod.Spec.Annotations, ExhaustedFinding)
}

// grace is never 0, with which the object would go at once.
func (mv *move) grace() time.Duration { return max(time.Second, podspec.Grace(mv.pod.Spec)) }

// awaitTurn asks for the eviction until it is granted, or there is no point in asking.
func (m *Mover) awaitTurn(ctx, waiting context.Context, mv *move) (refused bool, _ error) {
	var hopelessSince time.Time
	err := m.patience.poll(waiting, func() (bool, error) {
		err := m.cluster.EvictWithGrace(ctx, mv.pod.Ref(), mv.grace(), mv.Eviction == graph.DryRun)
		if !errors.Is(err, kube.ErrNotNow) {
			return true, err
		}
		if !podspec.IsReady(mv.pod.Spec) { // its budget is no better off while it runs
			return true, journal.Skipped("its eviction was refused, but it is not ready")
		}
		if !refused {
			m.waiting(mv, api.Evict, "for its turn under "+budgetName(mv))
		}
		refused = true
		if err = m.whyNoTurnComes(ctx, mv); !errors.Is(err, errHopeless) {
			hopelessSince = time.Time{}
			return false, err
		}
		if hopelessSince = cmp.Or(hopelessSince, time.Now()); time.Since(hopelessSince) < staleStatus {
			err = nil
		}
		return false, err
	})
	return refused, err
}

func budgetName(mv *move) string {
	if mv.Budget == "" || mv.Budget == graph.UnknownBudget {
		return "its disruption budget"
	}
	return "disruption budget " + mv.pod.Spec.Namespace + "/" + mv.Budget
}

// earlier returns the moves that take their turns before mv, so that every node takes
// the budgets of a wave in the same order. A pod that stays holds its budget until its
// node is back, so two nodes that took two budgets in opposite orders would each wait for the other.
func (m *Mover) earlier(mv *move) (earlier []*move) {
	for _, other := range m.moves {
		if mv.inTurn() && other.inTurn() && other.group == mv.group && cmp.Or(cmp.Compare(other.key(), mv.key()), cmp.Compare(other.pod.UID(), mv.pod.UID())) < 0 {
			earlier = append(earlier, other)
		}
	}
	return earlier
}

func (mv *move) inTurn() bool {
	return mv.Budget != "" && (mv.Eviction == graph.DryRun || mv.Eviction == graph.EvictInTurn)
}

func (mv *move) key() string {
	if mv.Budget == graph.UnknownBudget {
		return podspec.Workload(mv.pod.Spec)
	}
	return mv.pod.Spec.Namespace + "/" + mv.Budget
}

func (m *Mover) awaitEarlier(ctx context.Context, mv *move) {
	var unseen bool
	for _, other := range m.earlier(mv) {
		select {
		case <-other.turnTaken:
		case <-ctx.Done():
		}
		// A dry run takes nothing from the budget, which has yet to see the other pod go.
		if other.key() == mv.key() && other.Eviction == graph.DryRun && mv.Budget != graph.UnknownBudget {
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

var errHopeless = errors.New("that budget would allow no disruption however long this node waited")

// whyNoTurnComes returns nil while a refused eviction is worth trying again.
func (m *Mover) whyNoTurnComes(ctx context.Context, mv *move) error {
	if m.journal.Status().Force {
		return errors.New("--force was given")
	}
	others, err := m.cluster.OtherNodes(ctx)
	if err == nil && !others.StayUp {
		return errors.New("no other node stays up")
	}
	budgets, err := m.cluster.Budgets(ctx, mv.pod.Spec.Namespace)
	budget := IndexBudgets(budgets).Of(mv.pod.Spec)
	if err != nil || budget == nil {
		return nil //nolint:nilerr // nothing shows that waiting is in vain
	}
	if budget.Status.DisruptionsAllowed == 0 && IsAtItsBest(budget, m.downForGood(ctx, mv)) {
		return errHopeless
	}
	return nil
}

// downForGood counts the pods of mv's budget that this node has taken down, and that will
// not be back while it is up.
func (m *Mover) downForGood(ctx context.Context, mv *move) (count int32) {
	for _, other := range m.moves {
		if other.pod.Spec.Namespace != mv.pod.Spec.Namespace || other.Budget != mv.Budget {
			continue
		}
		p := m.journal.Pod(other.pod.UID())
		switch replaced := p.Result(api.Release) == api.Done || (other.Eviction == graph.EvictFirst && clock.Closed(other.turnTaken)); {
		case replaced && m.whyNoReplacementComes(ctx, other) != nil, !replaced && p.State == api.Stopped:
			count++
		}
	}
	return count
}
