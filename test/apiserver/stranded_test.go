//go:build apiserver

package apiserver

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/winddown-dev/winddown/internal/nodespec"
)

// strand makes a Node that is not ready, with an overdue pod of the same name on it. With a boot
// ID, the Node has a receipt of that boot for the pod.
func (s *server) strand(name, owner, bootID string) {
	n := s.addNode(name)
	pod := n.runPod(name, owner)
	n.report(corev1.ConditionUnknown, "this-boot")
	if bootID != "" {
		require.NoError(s.t, n.agent.WriteReceipt(s.t.Context(), nodespec.Receipt{BootID: bootID, Time: time.Now(), Pods: []string{string(pod.UID)}}))
	}
	require.NoError(s.t, s.Delete(s.t.Context(), pod, client.GracePeriodSeconds(1)))
}

func (s *server) awaitEvent(reason, name string) {
	s.t.Helper()
	s.until(name+" has the Event "+reason, func() bool {
		var events corev1.EventList
		require.NoError(s.t, s.List(s.t.Context(), &events, client.MatchingFields{"reason": reason, "involvedObject.name": name}))
		return len(events.Items) > 0
	})
}

func TestStrandedPodsAreReleasedOnlyOnEvidence(t *testing.T) {
	s := start(t)
	s.install()
	s.strand("stopped", "StatefulSet", "this-boot")
	s.strand("unreachable", "StatefulSet", "")
	s.strand("earlier-boot", "", "earlier-boot")

	partitioned := s.startController()
	partitioned.awaitMetric("controller_standstill 1")
	require.NotNil(t, s.pod("stopped"), "three of three nodes are not ready")
	partitioned.stop()

	for i := range 3 {
		s.addNode(fmt.Sprint("spare-", i))
	}
	dry := s.startController("--dry-run")
	dry.awaitMetric(`controller_actions_total{action="StrandedPodReleased",result="dry-run"} 1`)
	require.NotNil(t, s.pod("stopped"))
	dry.stop()

	first := s.startController()
	s.awaitEvent("StrandedPodReleased", "stopped")
	first.awaitMetric("controller_pending_actions 0")
	assert.Nil(t, s.pod("stopped"))
	assert.NotNil(t, s.pod("unreachable"))
	assert.NotNil(t, s.pod("earlier-boot"))

	// A second replica takes over only when the first has gone.
	second := s.startController("--force-after=1s", "--out-of-service")
	time.Sleep(3 * time.Second) // a leader would have looked at the cluster by now
	second.awaitMetric("controller_leader 0")
	require.NotNil(t, s.pod("earlier-boot"))
	first.stop()
	s.awaitEvent("StrandedPodReleased", "earlier-boot")
	s.awaitEvent("OutOfService", "stopped")
	assert.NotNil(t, s.pod("unreachable"), "time alone releases no StatefulSet's pod")
}
