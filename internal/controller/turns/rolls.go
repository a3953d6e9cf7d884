package turns

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/roll"
)

const (
	// idleInterval is how often a roll that has no node under way looks at the cluster and the clock.
	idleInterval = 5 * time.Second
	// mostTaints is how many nodes get or lose a roll's taint in one pass, so that no turn waits for thousands.
	mostTaints = 64
	// newsEach spaces out, for each of a Roll's nodes, the writes that change only its messages.
	newsEach = 5 * time.Millisecond
)

// RollMetrics are about the rolls that are not over, and the newest that is.
type RollMetrics struct{ Phase, Nodes, ExpectedEnd *prometheus.GaugeVec }

// rollStore has the Rolls as they were last listed or written. It is ahead of any cache, so that
// no order is given twice.
type rollStore struct {
	rolls []*resource.Roll
	// current is false once a spec has changed, or a write has failed.
	current   atomic.Bool
	writtenAt time.Time
}

func (s *rollStore) load(ctx context.Context, c client.Client) error {
	if s.current.Swap(true) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var list resource.RollList
	if err := c.List(ctx, &list); err != nil {
		s.current.Store(false)
		return fmt.Errorf("list Rolls, which deploy/controller-role.yaml defines: %w", err)
	}
	s.rolls = nil
	for i := range list.Items {
		s.rolls, list.Items[i].ManagedFields = append(s.rolls, &list.Items[i]), nil
	}
	return nil
}

// save fails if a person has changed a Roll since it was listed.
func (s *rollStore) save(ctx context.Context, c client.Client, rolls []*resource.Roll, log *zap.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for _, r := range rolls {
		i := slices.IndexFunc(s.rolls, func(stored *resource.Roll) bool { return stored.Name == r.Name })
		before := s.rolls[i]
		if before == r || equality.Semantic.DeepEqual(before.Status, r.Status) || (sameCourse(before.Status, r.Status) && time.Since(s.writtenAt) < newsEach*time.Duration(len(r.Status.Nodes))) {
			continue
		}
		if err := c.Status().Update(ctx, r); err != nil {
			s.current.Store(false)
			return fmt.Errorf("write Roll %s: %w", r.Name, err)
		}
		if s.rolls[i], s.writtenAt = r, time.Now(); before.Status.Phase != r.Status.Phase {
			log.Info(string(r.Status.Phase), zap.String("roll", r.Name), zap.String("message", r.Status.Message))
		}
	}
	return nil
}

func sameCourse(a, b resource.RollStatus) bool {
	return a.Phase == b.Phase && a.ObservedGeneration == b.ObservedGeneration && a.MovedAt.Equal(b.MovedAt) &&
		slices.EqualFunc(a.Nodes, b.Nodes, func(m, n resource.RolledNode) bool {
			return m.State == n.State && m.Stage.IsAwaited() == n.Stage.IsAwaited()
		})
}

// markForRolls reports whether it has left some for the next pass. A failed node's cordon is never left.
func (q *Queue) markForRolls(ctx context.Context, nodes []*corev1.Node) (more bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	marks, taints := roll.MarksOf(q.rolls.rolls), 0
	var cordons, others errgroup.Group
	others.SetLimit(writers)
	for _, node := range nodes {
		apply := func() error {
			return client.IgnoreNotFound(q.patch(ctx, node.Name, func(n *corev1.Node) (bool, error) { return marks.Apply(n), nil }))
		}
		if marks.CordonIsDue(node) {
			cordons.Go(apply)
		} else if marks.TaintIsDue(node) {
			if taints++; taints <= mostTaints {
				others.Go(apply)
			}
		}
	}
	failed := others.Wait() != nil // the taint only saves moves, so no turn waits for it
	return failed || taints > mostTaints, cordons.Wait()
}

// nextLook is how soon the rolls need another pass, or 0.
func (s *rollStore) nextLook() (again time.Duration) {
	for _, r := range s.rolls {
		if r.Status.Phase == resource.RollRunning || r.Status.Count(resource.NodeRebooting) > 0 {
			return calmInterval
		} else if !r.Status.Phase.IsOver() {
			again = idleInterval
		}
	}
	return again
}

// set takes rolls with the oldest first.
func (m RollMetrics) set(rolls []*resource.Roll) {
	m.Phase.Reset()
	m.Nodes.Reset()
	m.ExpectedEnd.Reset()
	hasNewest := false
	for _, r := range slices.Backward(rolls) {
		if r.Status.Phase.IsOver() && hasNewest {
			continue
		}
		hasNewest = hasNewest || r.Status.Phase.IsOver()
		m.Phase.WithLabelValues(r.Name, string(r.Status.Phase)).Set(1)
		for _, state := range resource.NodeStates {
			m.Nodes.WithLabelValues(r.Name, string(state)).Set(float64(r.Status.Count(state)))
		}
		if end := r.Status.ExpectedEnd; end != nil {
			m.ExpectedEnd.WithLabelValues(r.Name).Set(float64(end.Unix()))
		}
	}
}
