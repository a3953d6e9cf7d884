package podreconciler

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/probes"
	"github.com/winddown-dev/winddown/test/actors"
)

// node has one pod, which is a leader until its begin runs, and notes every write.
type node struct {
	mu                     sync.Mutex
	pod                    *corev1.Pod
	container              probes.Instance
	follower, shuttingDown bool
	notes                  []string
}

func onNode(t *testing.T, pod *corev1.Pod, test func(*node)) {
	synctest.Test(t, func(t *testing.T) {
		pod.UID, pod.ResourceVersion = "uid", "1"
		n := &node{pod: pod, container: probes.Instance{ID: "first"}}
		booted := time.Now()
		s := &Reconciler{
			Handovers: handover.Runner{Execer: n, Cluster: n, StateDir: t.TempDir(), Uptime: func() time.Duration { return time.Since(booted) }, Log: zap.NewNop()}, Log: zap.NewNop(),
			Listed: func() []*corev1.Pod { return []*corev1.Pod{n.running()[0].Spec} }, Running: n.running,
			ShuttingDown: func() (down bool) { n.do(func() { down = n.shuttingDown }); return down },
		}
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer cancel()
		wg.Go(func() { s.Run(ctx) })
		test(n)
	})
}

func (n *node) do(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *node) running() (pods []inventory.Pod) {
	n.do(func() {
		pods = []inventory.Pod{{
			Spec: n.pod.DeepCopy(), Object: n.pod.UID, Handover: n.pod.Annotations[api.HandoverAnnotation], Running: map[string]probes.Instance{"app": n.container},
		}}
	})
	return pods
}

func (n *node) Exec(_ context.Context, _ string, command []string, _ time.Duration) (code int32, _ []byte, _ error) {
	n.do(func() {
		if handler := command[1]; handler != "done" {
			n.follower, n.notes = handler == "begin", append(n.notes, handler)
		} else if !n.follower {
			code = 1
		}
	})
	return code, nil, nil
}

func (n *node) SetCondition(_ context.Context, _ kube.Ref, c kube.Condition) (err error) {
	n.do(func() {
		if c.IfVersion != "" && c.IfVersion != n.pod.ResourceVersion {
			err = errors.New("conflict")
			return
		}
		status := map[bool]corev1.ConditionStatus{false: corev1.ConditionFalse, true: corev1.ConditionTrue}[c.Holds]
		n.pod.Status.Conditions = slices.DeleteFunc(n.pod.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
		n.pod.Status.Conditions = append(n.pod.Status.Conditions, corev1.PodCondition{Type: c.Type, Status: status, Reason: c.Reason, LastTransitionTime: metav1.Now()})
		n.pod.ResourceVersion += "+"
		n.notes = append(n.notes, fmt.Sprintf("%s=%t", path.Base(string(c.Type)), c.Holds))
	})
	return err
}

func (*node) WriteEvent(context.Context, kube.Event) error { return nil }

// after sets conditions as someone else would, and returns what follows within d.
func (n *node) after(d time.Duration, conditions ...kube.Condition) (notes []string) {
	for _, c := range conditions {
		_ = n.SetCondition(context.Background(), kube.Ref{}, c)
	}
	n.do(func() { n.notes = nil })
	time.Sleep(d)
	n.do(func() { notes = n.notes })
	return notes
}

func leader() *corev1.Pod {
	return actors.HandingOver("0s", 30, actors.Pod("db", 30, actors.Main("app", "0s")))
}

var request = kube.Condition{Type: podspec.StopRequested, Holds: true}

func TestAPodThatDidNotOptInIsNeverWritten(t *testing.T) {
	onNode(t, actors.Pod("db", 30, actors.Main("app", "0s")), func(n *node) {
		assert.Empty(t, n.after(time.Minute, request))
	})
}

func TestAGateOpensOnArrivalAndNotDuringAShutdown(t *testing.T) {
	onNode(t, leader(), func(n *node) {
		assert.Equal(t, []string{"serving=true", "handover-done=false"}, n.after(time.Minute), "each is patched once")
		n.do(func() { n.shuttingDown = true })
		assert.Empty(t, n.after(time.Minute, kube.Condition{Type: podspec.Serving, Reason: podspec.NodeShutdown}))
		n.do(func() { n.shuttingDown = false })
		assert.Equal(t, []string{"serving=true"}, n.after(time.Minute))

		assert.Empty(t, n.after(time.Hour, kube.Condition{Type: podspec.Serving, Reason: "Maintenance"}))
		assert.Empty(t, n.after(time.Minute, kube.Condition{Type: podspec.Serving, Reason: podspec.Stopping}))
		assert.Equal(t, []string{"serving=true"}, n.after(abandonedAfter))
	})
}

func TestARequestIsUndoneOnlyOnceItHasLapsed(t *testing.T) {
	onNode(t, leader(), func(n *node) {
		n.after(time.Minute)
		assert.Equal(t, []string{"handover-done=false", "undo-owed=true", "begin", "handover-done=true"}, n.after(handover.Lapse, request))
		assert.Equal(t, []string{"stop-requested=false", "undo", "undo-owed=false", "handover-done=false"}, n.after(time.Hour))
	})
}

func TestAReplacementIsUndoneOnceItIsReady(t *testing.T) {
	onNode(t, leader(), func(n *node) {
		n.after(time.Minute)
		assert.Empty(t, n.after(time.Minute, kube.Condition{Type: podspec.UndoOwed, Holds: true, Reason: podspec.Replaced}))
		assert.Empty(t, n.after(time.Minute, kube.Condition{Type: corev1.ContainersReady, Holds: true}), "that may be left from an earlier boot")
		n.do(func() {
			n.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{ContainerID: "containerd://first", Ready: true}}
		})
		assert.Equal(t, []string{"undo", "undo-owed=false"}, n.after(time.Minute))
	})
}

func TestARequestDoesNotOutliveItsContainer(t *testing.T) {
	onNode(t, leader(), func(n *node) {
		n.after(time.Minute)
		n.do(func() { n.shuttingDown = true })
		n.after(time.Minute, request)
		n.do(func() { n.shuttingDown, n.container = false, probes.Instance{ID: "second", StartedAt: time.Now()} })
		assert.Equal(t, []string{"stop-requested=false"}, n.after(time.Minute))
	})
}
