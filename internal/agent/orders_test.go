package agent

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/state"
)

func TestAnOrderIsObeyedOnceAndOnlyInItsBoot(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "node"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{BootID: "boot"}}}
	file := state.File[string](filepath.Join(t.TempDir(), "order.json"))
	var reboots []Reboot
	// Each call is a new agent, as after a boot that the kubelet has yet to report.
	obey := func(change func(*resource.Order)) error {
		order := resource.Order{ID: "first", NodeUID: "node", BootID: "boot", ExpiresAt: metav1.NewTime(time.Now().Add(time.Hour)), WaitSeconds: 60, Accept: "pod-lost"}
		change(&order)
		return orders{
			node: func(context.Context) (*corev1.Node, error) { return node, nil }, obeyed: file, log: zap.NewNop(),
			reboot: func(_ context.Context, r Reboot) error { reboots = append(reboots, r); return nil },
		}.obey(t.Context(), &order)
	}
	assert.ErrorContains(t, obey(func(o *resource.Order) { o.NodeUID = "another" }), "another Node")
	assert.ErrorContains(t, obey(func(o *resource.Order) { o.BootID = "earlier" }), "an earlier boot")
	assert.ErrorContains(t, obey(func(o *resource.Order) { o.ExpiresAt = metav1.NewTime(time.Now().Add(-time.Second)) }), "expired")
	assert.Empty(t, reboots)

	for range 2 {
		require.NoError(t, obey(func(*resource.Order) {}))
	}
	assert.Equal(t, []Reboot{{Then: api.Reboot, Timeout: time.Minute, Accept: []string{"pod-lost"}, order: "first"}}, reboots)

	file = state.File[string](filepath.Join(string(file), "below a file"))
	assert.Error(t, obey(func(o *resource.Order) { o.ID = "second" }))
	assert.Len(t, reboots, 1, "what cannot be noted is not obeyed")
}
