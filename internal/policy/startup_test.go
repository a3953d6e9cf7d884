package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAReplacementTakesAsLongAsThePodsLastStart(t *testing.T) {
	start := time.Now()
	at := func(d time.Duration) metav1.Time { return metav1.NewTime(start.Add(d)) }
	for name, c := range map[string]struct {
		ready, restart, want time.Duration
		probe                *corev1.Probe
	}{
		"a first start":              {ready: time.Minute, want: time.Minute},
		"a restart":                  {ready: 62 * time.Minute, restart: time.Hour, want: 2 * time.Minute},
		"ready again after a probe":  {ready: time.Hour, probe: &corev1.Probe{InitialDelaySeconds: 5}, want: 5 * time.Second},
		"a probe for a slow starter": {ready: 20 * time.Minute, probe: &corev1.Probe{FailureThreshold: 180, PeriodSeconds: 10}, want: 20 * time.Minute},
	} {
		pod := &corev1.Pod{
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{StartupProbe: c.probe}}},
			Status: corev1.PodStatus{StartTime: new(at(0)), Conditions: []corev1.PodCondition{{Type: corev1.PodReady, LastTransitionTime: at(c.ready)}}},
		}
		if c.restart > 0 {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(c.restart)}}}}
		}
		assert.Equal(t, c.want, startupOf(pod), name)
	}
}
