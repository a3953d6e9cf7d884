package handover

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/node/inventory"
)

func TestTheRecordOfAnEarlierReleaseIsFoundByItsPod(t *testing.T) {
	h := Handover{
		runner: Runner{StateDir: "../../../test/testdata/state-260dac6/during/state"},
		pod:    inventory.Pod{Spec: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "leader-0"}}},
	}
	got, found := h.record()
	require.True(t, found)
	assert.Equal(t, record{
		Pod: "default/leader-0", ContainerID: "c2fab0b9ee957ad856ced0d14be6899e1b477e629c3d2981693502153f5b9f8e",
		Since: time.Date(2026, 12, 26, 8, 33, 28, 483234779, time.UTC), Uptime: 1727590 * time.Millisecond, Begun: true,
	}, got)
}
