package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestAReceiptCountsOnlyUntilItsKubeletReportsAgain(t *testing.T) {
	written := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	counts := func(receiptsBoot, kubeletsBoot string, heartbeat time.Time) bool {
		var node corev1.Node
		node.Annotations = map[string]string{api.ReceiptAnnotation: fmt.Sprintf(`{"bootID": %q, "time": %q}`, receiptsBoot, written.Format(time.RFC3339))}
		node.Status.NodeInfo.BootID = kubeletsBoot
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, LastHeartbeatTime: metav1.NewTime(heartbeat)}}
		return DigestNode(newSlimmer().slim(&node).(*corev1.Node)).Receipt != nil
	}
	assert.True(t, counts("a", "a", written))
	assert.False(t, counts("a", "a", written.Add(time.Second)))
	assert.False(t, counts("a", "b", written))
	assert.False(t, counts("", "", written))
}

func TestASlimPodHasTheSameDigest(t *testing.T) {
	waiting := func(reason string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}
	}
	var seen []*PodDigest
	for name, status := range map[string]corev1.PodStatus{
		"ready":          {Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		"starting":       {Phase: corev1.PodPending, ContainerStatuses: waiting("ContainerCreating")},
		"stuck in init":  {Phase: corev1.PodPending, InitContainerStatuses: waiting("ImagePullBackOff")},
		"runs in init":   {Phase: corev1.PodPending, InitContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}},
		"unschedulable":  {Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}},
		"debris":         {Phase: corev1.PodFailed, Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Message: "Pod was terminated in response to imminent node shutdown."}}},
		"owes its undo":  {Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: podspec.UndoOwed, Status: corev1.ConditionTrue}}},
		"asks for surge": {Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: podspec.SurgeRequested, Status: corev1.ConditionTrue}}},
	} {
		pod := actors.Pod("web", 30, actors.Sidecar("proxy", "0s"), actors.Main("app", "1s"))
		pod.Status = status
		whole, slim := DigestPod(pod.DeepCopy()), DigestPod(newSlimmer().slim(pod).(*corev1.Pod))
		whole.ObjectMeta, slim.ObjectMeta = metav1.ObjectMeta{}, metav1.ObjectMeta{}
		assert.Equal(t, whole, slim, name)
		assert.NotContains(t, seen, whole, "each case has a digest of its own")
		seen = append(seen, whole)
	}
}
