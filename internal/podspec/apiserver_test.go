package podspec

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestAnAPIServerWaitsForWatches(t *testing.T) {
	for command, want := range map[string]time.Duration{
		"kube-apiserver --secure-port=6443":                          time.Minute,
		"/go-runner /usr/local/bin/kube-apiserver":                   time.Minute,
		"kube-apiserver --request-timeout 20s":                       20 * time.Second,
		"kube-apiserver --shutdown-watch-termination-grace-period=0": time.Minute,
		"kube-apiserver --shutdown-send-retry-after=false":           time.Minute,
		"kube-apiserver " + EndWatchesFlag:                           0,
		"kube-apiserver --shutdown-send-retry-after --v=2":           0,
		"proxy --to=https://host/kube-apiserver":                     0,
		"proxy --name kube-apiserver":                                0,
		"":                                                           0,
	} {
		assert.Equal(t, want, WatchWait(&corev1.Container{Command: strings.Fields(command)}), command)
	}
	c := &corev1.Container{Command: []string{"kube-apiserver"}}
	assert.Equal(t, Estimate{Duration: time.Minute, Assumed: true}, ExitTime(&corev1.Pod{}, c))
}
