package agent

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/fakecri"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/test/actors"
)

// A kubelet of 1.28 signals a sidecar together with the main containers.
func TestAPlanIsForTheKubeletThatTheNodeRuns(t *testing.T) {
	d := newTestDaemon(t)
	writeConfig(t, "127.0.0.1:0", "")
	l, err := net.Listen("unix", "no-runtime")
	require.NoError(t, err)
	var runtime fakecri.Runtime
	runtime.Serve(l)
	defer runtime.Stop()
	pod := actors.Pod("web", 30, actors.Sidecar("proxy", "0s"), actors.Main("app", "0s").ExecHook("5s"))
	pod.UID = "web"
	runtime.Start(pod)

	s, err := d.read()
	require.NoError(t, err)
	var reported string
	a, err := d.open(s, func(h *Host) {
		h.Specs.API = func() ([]*corev1.Pod, bool) { return []*corev1.Pod{pod}, true }
		h.Node = func(context.Context) (*corev1.Node, error) {
			if reported == "" {
				return nil, kube.ErrUnreachable
			}
			return &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: reported}}}, nil
		}
	})
	require.NoError(t, err)
	defer a.disconnect()
	require.NoError(t, a.observer.refresh(t.Context()))
	sidecarWaits := func(version string) bool {
		reported = version
		answer := httptest.NewRecorder()
		a.server.servePlan(answer, httptest.NewRequest(http.MethodGet, "/v1/plan?trigger=delete", nil))
		var plan api.Document
		require.NoError(t, json.Unmarshal(answer.Body.Bytes(), &plan))
		return *plan.Pods[0].Containers[0].SignalAt > 0
	}
	assert.True(t, sidecarWaits("v1.33.1"))
	assert.False(t, sidecarWaits("v1.28.9+k3s1"))
	assert.False(t, sidecarWaits(""), "without an API server, the last answer stands")
}
