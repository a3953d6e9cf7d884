package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap/zaptest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheTerminationsOfAnEarlierReleaseAreRead(t *testing.T) {
	h := Load("../../../test/testdata/state-260dac6/during/state", zaptest.NewLogger(t))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "past"}}
	at := time.Date(2026, 12, 26, 8, 33, 28, 0, time.UTC)
	assert.Equal(t, Past{
		keyOf(pod, "app"):      {{Hook: time.Second, Exit: 1010 * time.Millisecond, At: at}},
		keyOf(pod, "stubborn"): {{Exit: 3020 * time.Millisecond, Killed: true, At: at}},
	}, h.past)
}
