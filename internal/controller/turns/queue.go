package turns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/problem"
)

const (
	// The cluster is looked at again after busyInterval while an agent waits, and after
	// calmInterval while any other node has its turn.
	busyInterval, calmInterval = 250 * time.Millisecond, time.Second
	// renewal is how often a waiting agent hears from the controller, in a queue of up to 100 nodes.
	renewal = 10 * time.Second
	// writeTimeout is for all writes about one node, and writers is how many nodes are written at once.
	writeTimeout, writers = 10 * time.Second, 16
)

// Queue is the reconciler. All nodes share one key, since each turn depends on the others.
type Queue struct {
	Scheduler Scheduler
	// Client reads from the API server, and not from a cache.
	Client   client.Client
	Snapshot func(context.Context) Snapshot
	// Surge starts a pod's replacement, and reports by itself how that went.
	Surge  func(context.Context, *corev1.Pod)
	Evict  func(context.Context, *corev1.Pod) error
	Stages *prometheus.GaugeVec
	Rolls  RollMetrics
	Log    *zap.Logger

	rolls     rollStore
	evictions evictions
	problems  *problem.Log

	mu sync.Mutex
	// records is nil until they have been listed. From then on it is ahead of any cache, so
	// that no turn is given twice. stale means that a write has failed, and may have landed.
	records map[string]*resource.NodeShutdown
	stale   bool
}

// AddTo has the leader reconcile whenever a Roll's spec changes, or a Node in a way that bears on a turn.
func (q *Queue) AddTo(m manager.Manager) error {
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	changed := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
		return !sameAnnotations(before, after) || hasMarks(before) != hasMarks(after) || hasMarks(after) || nodespec.IsReady(before) != nodespec.IsReady(after) ||
			before.Spec.Unschedulable != after.Spec.Unschedulable || len(before.Spec.Taints) != len(after.Spec.Taints)
	}}
	relist := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		q.ForgetRolls()
		return []reconcile.Request{{}}
	})
	return builder.ControllerManagedBy(m).Named("turns").Watches(&corev1.Node{}, all, builder.WithPredicates(changed)).
		Watches(&resource.Roll{}, relist, builder.WithPredicates(predicate.GenerationChangedPredicate{})).Complete(q)
}

// ForgetRolls has the next pass list the Rolls again, as one's spec has changed.
func (q *Queue) ForgetRolls() { q.rolls.current.Store(false) }

// sameAnnotations passes over the agent's sign of life, which every node keeps renewing.
func sameAnnotations(a, b *corev1.Node) bool {
	first, second := maps.Clone(a.Annotations), maps.Clone(b.Annotations)
	delete(first, api.AgentAnnotation)
	delete(second, api.AgentAnnotation)
	return maps.Equal(first, second)
}

// Lasts reports whether a node's turn still needs the surges of its pods, or that is not known yet.
func (q *Queue) Lasts(node string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	record := q.records[node]
	return q.records == nil || (record != nil && (record.Status.Stage.IsAwaited() || record.Status.Stage == api.StageStopping))
}

// Reconcile makes one pass. It never backs off, since agents wait for it with a deadline.
func (q *Queue) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	again, err := q.pass(ctx)
	if err != nil {
		again = busyInterval
	}
	q.problems = cmp.Or(q.problems, &problem.Log{Logger: q.Log, Failed: "cannot give turns yet", Recovered: "gives turns"})
	if ctx.Err() == nil {
		q.problems.Note(err)
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func (q *Queue) pass(ctx context.Context) (again time.Duration, _ error) {
	before, err := q.load(ctx)
	if err = cmp.Or(err, q.rolls.load(ctx, q.Client)); err != nil {
		return 0, err
	}
	snapshot := q.Snapshot(ctx)
	turns, rolls := q.Scheduler.Pass(snapshot, before, q.rolls.rolls)
	// An order is stored before it is given, and a failed node is cordoned before it loses its taint.
	rollErr := q.rolls.save(ctx, q.Client, rolls, q.Log)
	more, markErr := q.markForRolls(ctx, snapshot.Nodes())
	if rollErr = cmp.Or(rollErr, markErr); more {
		again = busyInterval
	}
	q.Rolls.set(rolls)
	records, counts, idle := make(map[string]*resource.NodeShutdown, len(turns)), map[api.Stage]int{}, time.Duration(0)
	for _, t := range turns {
		records[t.Node.Name], counts[t.stage()] = t.Record, counts[t.stage()]+1
		switch {
		case t.stage().IsAwaited() || t.wantsCheck():
			again = busyInterval
		case t.stage().HoldsTurn():
			again = cmp.Or(again, calmInterval)
		case t.stage() == api.StageFailed:
			idle = idleInterval
		}
	}
	q.Stages.Reset()
	for stage, count := range counts {
		q.Stages.WithLabelValues(string(stage)).Set(float64(count))
	}

	q.mu.Lock()
	q.records = records
	q.mu.Unlock()
	var writes errgroup.Group
	writes.SetLimit(writers)
	interval := max(renewal, renewal*time.Duration(counts[api.StageWaiting])/100)
	for _, t := range turns {
		if rollErr != nil && (t.Record.Spec.Order != "" || t.Record.Status.Order != nil) {
			continue
		} else if news := q.isNews(t, before[t.Node.Name], interval); news || len(t.Surge)+len(t.Evict) > 0 || t.stage().HoldsTurn() || hasMarks(t.Node) {
			writes.Go(func() error { return q.carryOut(ctx, t, before[t.Node.Name], news) })
		}
	}
	err = cmp.Or(writes.Wait(), rollErr)
	q.stale = err != nil
	return cmp.Or(again, q.rolls.nextLook(), idle), err
}

func (q *Queue) load(ctx context.Context) (map[string]*resource.NodeShutdown, error) {
	if q.records != nil && !q.stale {
		return q.records, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var list resource.NodeShutdownList
	if err := q.Client.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("list NodeShutdowns, which deploy/controller-role.yaml defines: %w", err)
	}
	records := make(map[string]*resource.NodeShutdown, len(list.Items))
	for i := range list.Items {
		records[list.Items[i].Name], list.Items[i].ManagedFields = &list.Items[i], nil
	}
	return records, nil
}

// isNews reports whether t's record is to be written, and then renews it.
func (q *Queue) isNews(t *Turn, before *resource.NodeShutdown, interval time.Duration) bool {
	status := &t.Record.Status
	if refusal := q.evictions.refusal(t.Evict); refusal != "" {
		status.Message += " " + refusal
	}
	due := t.stage().IsAwaited() && time.Since(timeOf(status.RenewedAt)) >= podspec.Seconds(status.RenewalSeconds)
	if before != nil && !due && before.Spec == t.Record.Spec && saysTheSame(before.Status, *status) {
		return false
	}
	if t.stage().IsAwaited() {
		status.RenewedAt, status.RenewalSeconds = new(metav1.NowMicro()), int64(interval/time.Second)
	}
	if moved := q.Scheduler.movedAt; t.stage() == api.StageWaiting && moved.After(timeOf(status.AskedAt)) {
		status.QueueMovedAt = new(metav1.NewMicroTime(moved))
	}
	return true
}

// saysTheSame compares only what an agent asks for while its node is idle.
func saysTheSame(a, b resource.Status) bool {
	if a.Stage == api.StageIdle && b.Stage == api.StageIdle {
		return a.CheckID == b.CheckID && equality.Semantic.DeepEqual(a.Order, b.Order)
	}
	return equality.Semantic.DeepEqual(a, b)
}

// carryOut writes the record last, so that an agent which reads it finds the rest done.
func (q *Queue) carryOut(ctx context.Context, t *Turn, before *resource.NodeShutdown, news bool) error {
	writing, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := q.mark(writing, t); err != nil {
		return fmt.Errorf("mark node %s: %w", t.Node.Name, err)
	}
	var surges sync.WaitGroup
	for _, pod := range t.Surge {
		surges.Go(func() { q.Surge(writing, pod) })
	}
	surges.Wait()
	if news {
		if err := q.write(writing, t.Record); err != nil {
			return fmt.Errorf("write NodeShutdown %s: %w", t.Node.Name, err)
		}
	}
	if status := t.Record.Status; before != nil && before.Status.Stage != status.Stage || before == nil && status.Stage != api.StageIdle {
		q.Log.Info(string(status.Stage), zap.String("node", t.Node.Name), zap.String("message", status.Message))
	}
	q.evictions.start(ctx, t.Evict, q.Evict)
	return nil
}

func (q *Queue) write(ctx context.Context, record *resource.NodeShutdown) (err error) {
	sent := record.DeepCopy() // the answer is decoded into it
	if record.ResourceVersion == "" {
		err = q.Client.Create(ctx, sent)
	} else {
		err = q.Client.Update(ctx, sent)
	}
	record.UID, record.ResourceVersion = sent.UID, sent.ResourceVersion
	return err
}

var errNodeChanged = errors.New("its request has changed")

// mark fails if the agent has just withdrawn its request.
func (q *Queue) mark(ctx context.Context, t *Turn) error {
	if !Mark(t.Node.DeepCopy(), t.Record) {
		return nil
	}
	return q.patch(ctx, t.Node.Name, func(node *corev1.Node) (bool, error) {
		if node.Annotations[api.RequestAnnotation] != t.Node.Annotations[api.RequestAnnotation] {
			return false, errNodeChanged
		}
		return Mark(node, t.Record), nil
	})
}

// patch reads a Node anew, and writes what change makes of it unless it has changed again.
func (q *Queue) patch(ctx context.Context, name string, change func(*corev1.Node) (changed bool, _ error)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var node corev1.Node
		if err := q.Client.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if changed, err := change(&node); !changed {
			return err
		}
		return q.Client.Patch(ctx, &node, patch)
	})
}
