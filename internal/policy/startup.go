package policy

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// longestStartup tells a pod's first turn to ready from a later one, after a failed probe.
// A startup probe that allows more takes its place.
const longestStartup = 10 * time.Minute

// startupOf expects a replacement to take as long as pod did, and no less than its probes wait.
func startupOf(pod *corev1.Pod) (startup time.Duration) {
	longest := longestStartup
	for c := range podspec.Containers(pod) {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
			if probe != nil {
				startup = max(startup, podspec.Seconds(int64(probe.InitialDelaySeconds)))
			}
		}
		if p := c.StartupProbe; p != nil {
			longest = max(longest, podspec.Seconds(int64(p.InitialDelaySeconds)+int64(p.FailureThreshold)*int64(p.PeriodSeconds)))
		}
	}
	if start := lastStart(pod); !start.IsZero() {
		if took := podspec.Condition(pod, corev1.PodReady).LastTransitionTime.Sub(start); took <= longest {
			return max(startup, took)
		}
	}
	return startup
}

// lastStart is when pod started, or when a container of it last restarted.
func lastStart(pod *corev1.Pod) time.Time {
	start := cmp.Or(pod.Status.StartTime, new(metav1.Time)).Time
	for _, s := range pod.Status.ContainerStatuses {
		if running := s.State.Running; s.RestartCount > 0 && running != nil && running.StartedAt.After(start) {
			start = running.StartedAt.Time
		}
	}
	return start
}
