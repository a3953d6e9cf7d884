package podspec

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/ordering"
)

func TestCommandLength(t *testing.T) {
	sh := func(script string) []string { return []string{"/bin/sh", "-c", script} }
	for _, tt := range []struct {
		argv []string
		want Estimate
	}{
		{[]string{"sleep", "5"}, known(5 * time.Second)},
		{[]string{"/bin/sleep", "1m", "0.5s"}, known(60500 * time.Millisecond)},
		{[]string{"sleep", "infinity"}, known(ordering.Never)},
		{[]string{"sleep", "NaN"}, assumed(0)},
		{[]string{"bash", "--norc", "-ec", "exec sleep 7"}, known(7 * time.Second)},
		{sh("echo bye; sleep 2 && sleep 3 && kill 1"), known(5 * time.Second)},
		{sh("sleep 15; nginx -s quit"), assumed(15 * time.Second)},
		{sh("sleep inf; sleep inf"), known(ordering.Never)},
		{sh("while pgrep envoy; do sleep 5; done"), assumed(0)},
		{sh("sleep 30 &"), assumed(0)},
		{sh("sleep $DELAY"), assumed(0)},
		{sh("echo 'sleep 30' # sleep 40"), known(0)},
		{sh("sleep 'unclosed"), assumed(0)},
		{[]string{"/wait-shutdown"}, assumed(0)},
	} {
		assert.Equal(t, tt.want, commandLength(tt.argv), "%q", tt.argv)
	}
}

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
