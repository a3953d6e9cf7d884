package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	sweepInterval = 2 * time.Second
	// repeatAfter lets the watch catch up with an action, or a failure pass.
	repeatAfter = 10 * time.Second
)

// sweeper carries out what sweep.go decides.
type sweeper struct {
	recorder
	policy    Policy
	client    client.Client
	fleet     *fleet.Fleet
	debts     *debts
	deletions *rate.Limiter
	metrics   metrics

	tried map[attempt]time.Time
}

type attempt struct {
	kind kind
	uid  types.UID
}

// Start sweeps until ctx ends. Only the leader does.
func (s *sweeper) Start(ctx context.Context) error {
	s.log.Info("leading", zap.Bool("dryRun", s.dryRun))
	s.metrics.leader.Set(1)
	defer s.metrics.leader.Set(0)
	for still, again := false, true; again; again = clock.Sleep(ctx, sweepInterval) {
		if now := s.sweep(ctx); now != still {
			s.log.Warn("the share of nodes that are not ready has crossed the limit", zap.Bool("standingStill", now))
			still = now
		}
	}
	return nil
}

func digestNodes(f *fleet.Fleet) (digests []*fleet.NodeDigest) {
	for _, node := range f.Nodes() {
		digests = append(digests, fleet.DigestNode(node))
	}
	return digests
}

// candidates returns every pod that a sweep's decision can depend on.
func (s *sweeper) candidates(nodes []*fleet.NodeDigest) []*fleet.PodDigest {
	pods := s.fleet.Troubled()
	for _, node := range nodes {
		if node.Receipt != nil {
			pods = append(pods, s.fleet.PodsOn(node.Name)...)
		}
	}
	for _, name := range s.debts.names() {
		if pod := s.fleet.Pod(name); pod != nil {
			pods = append(pods, pod)
		}
	}
	byUID := map[types.UID]*fleet.PodDigest{}
	for _, pod := range pods {
		byUID[pod.UID] = fleet.DigestPod(pod)
	}
	return slices.Collect(maps.Values(byUID))
}

// sweep acts for at most one interval, so that no action is older than that.
func (s *sweeper) sweep(ctx context.Context) (standingStill bool) {
	began, nodes := time.Now(), digestNodes(s.fleet)
	actions := s.policy.decide(began, nodes, s.candidates(nodes), s.debts.owesUndo)
	standingStill = s.policy.partitioned(nodes)
	s.metrics.standstill.Set(map[bool]float64{true: 1}[standingStill])
	s.metrics.pending.Set(float64(len(actions)))
	wanted := map[attempt]time.Time{}
	for _, a := range actions {
		key := attempt{kind: a.kind}
		if a.pod != nil {
			key.uid = a.pod.UID
		} else {
			key.uid = a.node.UID
		}
		last, again := s.tried[key]
		due := !again || (time.Since(last) > repeatAfter && !s.dryRun)
		if due && time.Since(began) < sweepInterval && ctx.Err() == nil && (s.dryRun || !a.kind.destroys() || s.deletions.Allow()) {
			s.record(ctx, a, s.act(ctx, a))
			last, again = time.Now(), true
		}
		if again {
			wanted[key] = last
		}
	}
	s.tried = wanted
	return standingStill
}

// act names each pod by its UID, and so never reaches a successor.
func (s *sweeper) act(ctx context.Context, a action) error {
	if s.dryRun {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, repeatAfter)
	defer cancel()
	switch a.kind {
	case untaint, taint:
		return s.setOutOfService(ctx, a.node, a.kind == taint)
	case openGate:
		return s.api.SetCondition(ctx, a.pod.Ref(), kube.OpenGate(a.pod.ResourceVersion))
	case carryUndo:
		err := s.api.SetCondition(ctx, a.pod.Ref(), kube.Condition{Type: podspec.UndoOwed, Holds: true, Reason: podspec.Replaced, Message: a.why})
		if err == nil {
			s.debts.settle(a.pod)
		}
		return err
	case release:
		if err := s.abandon(ctx, a); err != nil {
			return err
		}
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: a.pod.Namespace, Name: a.pod.Name}}
	return client.IgnoreNotFound(s.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &a.pod.UID}))
}

// abandon ends a pod whose kubelet will not. A Job counts only a pod that has ended.
func (s *sweeper) abandon(ctx context.Context, a action) error {
	var node corev1.Node // the watch may lag behind one that has come back
	if err := s.client.Get(ctx, client.ObjectKey{Name: a.pod.Node}, &node); err != nil {
		return err
	} else if s.policy.stranded(time.Now(), a.pod, fleet.DigestNode(&node)) == "" {
		return errors.New("its node has changed")
	} else if a.pod.Phase == corev1.PodSucceeded || a.pod.Phase == corev1.PodFailed {
		return nil
	}
	disrupted := kube.Condition{Type: corev1.DisruptionTarget, Holds: true, Reason: podspec.NodeShutdown, Message: a.why}
	return s.api.PatchStatus(ctx, a.pod.Ref(), "", corev1.PodStatus{Phase: corev1.PodFailed, Conditions: kube.Conditions(disrupted)})
}

// setOutOfService adds or removes winddown's taint, unless the Node has changed since it was seen.
func (s *sweeper) setOutOfService(ctx context.Context, seen *fleet.NodeDigest, tainted bool) error {
	var node corev1.Node
	if err := s.client.Get(ctx, client.ObjectKey{Name: seen.Name}, &node); err != nil {
		return err
	}
	node.ResourceVersion = seen.ResourceVersion
	patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
	ours := corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: api.Manager, Effect: corev1.TaintEffectNoExecute}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == ours.Key && t.Value == ours.Value })
	if tainted {
		node.Spec.Taints = append(node.Spec.Taints, ours)
	}
	return s.client.Patch(ctx, &node, patch)
}
