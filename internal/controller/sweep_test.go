package controller

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

var now = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

// scene is a StatefulSet's pod that is a minute overdue, on a node that went off
// with a receipt for it.
type scene struct {
	Policy
	pod    *corev1.Pod
	node   *corev1.Node
	others []*fleet.NodeDigest
	owed   bool
}

func newScene() *scene {
	pod := actors.OwnedBy("StatefulSet", actors.Pod("db", 30, actors.Main("app", "0s")))
	pod.UID, pod.Spec.NodeName, pod.Status.Phase, pod.CreationTimestamp, pod.DeletionTimestamp = "uid", "n1", corev1.PodRunning, ago(time.Hour), new(ago(time.Minute))
	return &scene{Policy: Policy{MaxUnready: 0.55}, pod: pod, node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n1", Annotations: map[string]string{
			api.ReceiptAnnotation: `{"bootID": "boot", "time": "2026-01-02T11:50:00Z", "pods": ["uid"]}`,
		}},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{BootID: "boot"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastHeartbeatTime: ago(11 * time.Minute)}},
		},
	}}
}

func (s *scene) noReceipt() { s.node.Annotations = nil }

func (s *scene) taint(value string) {
	s.node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService, Value: value}}
}

func (s *scene) addNodes(ready, unready int) {
	for i := range ready + unready {
		s.others = append(s.others, &fleet.NodeDigest{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Ready: i < ready})
	}
}

func (s *scene) ended(phase corev1.PodPhase, message string) {
	s.pod.DeletionTimestamp, s.pod.Status.Phase = nil, phase
	s.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Message: message}}
}

func (s *scene) gated(conditions ...corev1.PodCondition) {
	s.pod.DeletionTimestamp, s.pod.Status.Conditions = nil, conditions
	s.pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: podspec.Serving}}
	s.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(time.Minute)}}}}
}

func closed(reason string, since time.Duration) corev1.PodCondition {
	return corev1.PodCondition{Type: podspec.Serving, Status: corev1.ConditionFalse, Reason: reason, LastTransitionTime: ago(since)}
}

func TestDecide(t *testing.T) {
	const byShutdown = "Pod was terminated in response to imminent node shutdown."
	for name, tt := range map[string]struct {
		change func(*scene)
		want   []kind
	}{
		"a receipt":                    {func(*scene) {}, []kind{release}},
		"not yet due":                  {func(s *scene) { s.pod.DeletionTimestamp = new(ago(-time.Second)) }, nil},
		"not deleted":                  {func(s *scene) { s.pod.DeletionTimestamp = nil }, nil},
		"a successor of the same name": {func(s *scene) { s.pod.UID = "other" }, nil},
		"merely unreachable":           {(*scene).noReceipt, nil},
		"a receipt of an earlier boot": {func(s *scene) { s.node.Status.NodeInfo.BootID = "next" }, nil},
		"the kubelet reported since":   {func(s *scene) { s.node.Status.Conditions[0].LastHeartbeatTime = ago(9 * time.Minute) }, nil},
		"a live node":                  {func(s *scene) { s.node.Status.Conditions[0].Status = corev1.ConditionTrue }, nil},
		"an operator's taint":          {func(s *scene) { s.noReceipt(); s.taint("nodeshutdown") }, []kind{release}},
		"our taint is no evidence":     {func(s *scene) { s.noReceipt(); s.taint("winddown") }, []kind{untaint}},

		"time spares a StatefulSet": {func(s *scene) { s.noReceipt(); s.ForceAfter = time.Minute }, nil},
		"unless told otherwise":     {func(s *scene) { s.noReceipt(); s.ForceAfter, s.ForceStatefulSets = time.Minute, true }, []kind{release}},
		"time releases another pod": {func(s *scene) { s.noReceipt(); s.ForceAfter, s.pod.OwnerReferences = time.Minute, nil }, []kind{release}},
		"but not too soon":          {func(s *scene) { s.noReceipt(); s.ForceAfter, s.pod.OwnerReferences = time.Hour, nil }, nil},

		"taint on a full receipt": {func(s *scene) { s.Taint = true }, []kind{release, taint}},
		"and on no other":         {func(s *scene) { s.Taint, s.pod.UID = true, "other" }, nil},
		"which need not name the agent": {func(s *scene) {
			s.Taint, s.pod.UID, s.pod.Labels["app.kubernetes.io/name"] = true, "other", "winddown"
			actors.OwnedBy("DaemonSet", s.pod)
		}, []kind{taint}},
		"nor with an init container left": {func(s *scene) {
			s.Taint, s.pod.UID, s.pod.Status.Phase = true, "other", corev1.PodPending
			s.pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		}, nil},
		"two nodes off of three": {func(s *scene) { s.addNodes(1, 1) }, []kind{release}},
		"half of the nodes off":  {func(s *scene) { s.addNodes(5, 4) }, []kind{release}},
		"a partition":            {func(s *scene) { s.Taint = true; s.addNodes(4, 5) }, nil},

		"debris":           {func(s *scene) { s.ended(corev1.PodSucceeded, byShutdown) }, []kind{sweep}},
		"a Job's":          {func(s *scene) { s.ended(corev1.PodFailed, byShutdown); actors.OwnedBy("Job", s.pod) }, nil},
		"another failure":  {func(s *scene) { s.ended(corev1.PodFailed, "The node was low on memory.") }, nil},
		"not yet finished": {func(s *scene) { s.ended(corev1.PodRunning, byShutdown) }, nil},

		"a gate never set":           {func(s *scene) { s.gated() }, []kind{openGate}},
		"the agent's head start":     {func(s *scene) { s.gated(); s.pod.CreationTimestamp = ago(time.Second) }, nil},
		"closed in an earlier boot":  {func(s *scene) { s.gated(closed(podspec.NodeShutdown, time.Hour)) }, []kind{openGate}},
		"closed for a shutdown":      {func(s *scene) { s.gated(closed(podspec.NodeShutdown, time.Second)) }, nil},
		"closed by someone else":     {func(s *scene) { s.gated(closed("Maintenance", time.Hour)) }, nil},
		"a replacement owes an undo": {func(s *scene) { s.pod.DeletionTimestamp, s.owed = nil, true }, []kind{carryUndo}},
	} {
		s := newScene()
		tt.change(s)
		var got []kind
		nodes, pods := append([]*fleet.NodeDigest{fleet.DigestNode(s.node)}, s.others...), []*fleet.PodDigest{fleet.DigestPod(s.pod)}
		for _, a := range s.decide(now, nodes, pods, func(*fleet.PodDigest) bool { return s.owed }) {
			got = append(got, a.kind)
		}
		assert.Equal(t, tt.want, got, name)
	}
}
