package podspec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestStatusSaysWhatRuns(t *testing.T) {
	runningIn := func(status corev1.PodStatus) []string {
		var names []string
		for _, c := range Graph(&corev1.Pod{Status: status, Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}, {Name: "migrate"}},
			Containers:     []corev1.Container{{Name: "app"}},
		}}, 0).Containers {
			if !c.Stopped {
				names = append(names, c.Name)
			}
		}
		return names
	}
	assert.Equal(t, []string{"proxy", "app"}, runningIn(corev1.PodStatus{}))
	assert.Empty(t, runningIn(corev1.PodStatus{Phase: corev1.PodPending}))
	assert.Equal(t, []string{"migrate"}, runningIn(corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{
		{Name: "proxy"}, {Name: "migrate", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}}))
}
