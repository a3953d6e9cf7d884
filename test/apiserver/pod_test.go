//go:build apiserver

package apiserver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// runPod returns one that is ready. It has an owner of that kind, if one is given.
func (n node) runPod(name, owner string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       corev1.PodSpec{NodeName: n.name, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	if owner != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: owner, Name: name, UID: "owner", Controller: new(true)}}
	}
	require.NoError(n.t, n.Create(n.t.Context(), pod))
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	require.NoError(n.t, n.Status().Update(n.t.Context(), pod))
	return pod
}

// pod is nil if there is none of that name.
func (s *server) pod(name string) *corev1.Pod {
	var pod corev1.Pod
	err := s.Get(s.t.Context(), client.ObjectKey{Namespace: "default", Name: name}, &pod)
	if require.NoError(s.t, client.IgnoreNotFound(err)); err != nil {
		return nil
	}
	return &pod
}

func TestNoWriteReachesASuccessor(t *testing.T) {
	n := start(t).addNode("n1")
	old := n.runPod("db-0", "StatefulSet")
	require.NoError(t, n.Delete(t.Context(), old, client.GracePeriodSeconds(0)))
	successor, ref, ctx := n.runPod("db-0", "StatefulSet"), kube.RefOf(old), t.Context()

	for _, err := range []error{n.agent.Drain(ctx, ref), n.agent.Fail(ctx, ref), n.agent.MarkNotReady(ctx, ref, true), n.agent.Evict(ctx, ref), n.agent.Delete(ctx, ref)} {
		assert.ErrorContains(t, err, string(old.UID))
	}
	now := n.pod("db-0")
	assert.Equal(t, successor.UID, now.UID)
	assert.Nil(t, now.DeletionTimestamp)
	assert.True(t, podspec.IsReady(now))
}
