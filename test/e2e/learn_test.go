//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/rig"
)

func TestThePlanLearnsFromARealTermination(t *testing.T) {
	n := start(t, rig.Options{Config: "mode: observe", KubeletConfig: "shutdownGracePeriod: 20s\n"})
	web := actors.Pod("web", 30, actors.Sidecar("proxy", "2s"), actors.Main("app", "3s").SleepHook(1))
	stubborn := actors.Pod("stubborn", 4, actors.Main("app", "never"))
	web.Annotations, stubborn.Annotations = nil, nil
	n.awaitKnown(n.Deploy("Deployment", web), n.Deploy("Deployment", stubborn))
	planned := func() api.Document {
		_, body := n.get("/v1/plan")
		return decode[api.Document](t, body)
	}
	require.True(t, entryOf(t, planned(), web).Containers[1].Assumed)

	t0 := time.Now()
	require.NoError(t, n.API.CoreV1().Pods("default").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	n.awaitMetric(`container_termination_seconds_count{result="exited",role="sidecar"} 1`)
	n.awaitMetric(`container_termination_seconds_count{result="killed",role="main"} 1`)
	n.Run("systemctl", "restart", "winddown")
	n.awaitMetric(`pods{source="api"} 2`)
	n.AwaitRunning(t0, web, stubborn)

	doc := planned()
	assert.True(t, entryOf(t, doc, stubborn).Containers[0].Killed)
	for _, c := range entryOf(t, doc, web).Containers {
		assert.True(t, c.Learned)
		assert.False(t, c.Assumed)
		assert.Greater(t, *c.EndAt-*c.SignalAt, api.Seconds(1), "%s took longer than is assumed", c.Name)
		assert.False(t, c.Killed)
	}

	// The command reads the same pods from the API server.
	listed := decode[api.Document](t, n.Run("winddown", "plan", "--kubeconfig=/etc/kubernetes/admin.conf", "--node", rig.NodeName, "-l", "app=web", "-o", "json"))
	assert.Len(t, entryOf(t, listed, web).Containers, 2)
}
