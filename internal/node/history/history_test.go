package history

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/test/actors"
)

// web is a Deployment's pod that declares no exit time.
func web(hash string) *corev1.Pod {
	pod := actors.Pod("web-"+hash+"-x", 30, actors.Sidecar("proxy", ""), actors.Main("app", "").SleepHook(5))
	pod.Annotations, pod.Labels["pod-template-hash"] = nil, hash
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-" + hash, Controller: new(true)}}
	return pod
}

func predicted(h *History, original *corev1.Pod) (story string) {
	pod, _ := h.Apply(original)
	for _, c := range plan.Delete([]*corev1.Pod{pod}, 0).Predict().Pods[0].Containers {
		story += fmt.Sprintf("%s %s to %s killed=%t assumed=%t; ", c.Name, *c.SignalAt, *c.EndAt, c.Killed, c.Assumed)
	}
	return story
}

func TestTheSlowestRecentTerminationPredictsTheNextRollout(t *testing.T) {
	dir := t.TempDir()
	h := Load(dir, zap.NewNop())
	see := func(app, proxy time.Duration, code int32) {
		h.Add(web("old"), Measure(web("old"), map[string]End{"app": {app, code}, "proxy": {proxy, 0}}))
	}
	see(30*time.Second, 31*time.Second, runtime.ExitKilled)
	assert.Equal(t, "proxy 30s to 31s killed=false assumed=false; app 5s to 30s killed=true assumed=false; ", predicted(h, web("new")))

	see(12*time.Second, 15*time.Second, runtime.ExitKilled) // out of memory, and not out of time
	for range kept - 1 {
		see(6*time.Second, 7*time.Second, 0)
	}
	const want = "proxy 12s to 15s killed=false assumed=false; app 5s to 12s killed=false assumed=false; "
	assert.Equal(t, want, predicted(h, web("new")))
	assert.Equal(t, want, predicted(Load(dir, zap.NewNop()), web("new")), "it outlives a restart")

	declared := web("new")
	declared.Annotations = map[string]string{api.ExitAfterPrefix + "app": "1s"}
	_, learned := h.Apply(declared)
	assert.Equal(t, []string{"proxy"}, learned)
	assert.Len(t, declared.Annotations, 1)
}

func TestAKillUnderAShortenedGracePeriodTeachesNothing(t *testing.T) {
	pod := web("a")
	pod.DeletionGracePeriodSeconds = new(int64(1))
	killed := Measure(pod, map[string]End{"app": {3 * time.Second, runtime.ExitKilled}})[0]
	assert.True(t, killed.Killed)
	assert.False(t, killed.Teaches(pod))
}

func TestItIsBounded(t *testing.T) {
	h := Load(t.TempDir(), zap.NewNop())
	terminations := make([]Termination, maxContainers+1)
	for i := range terminations {
		terminations[i] = Termination{Container: fmt.Sprint(i), At: time.Unix(int64(i), 0)}
	}
	h.Add(web("a"), terminations)
	assert.Len(t, h.past, maxContainers)
	assert.NotContains(t, h.past, keyOf(web("a"), "0"))
}

func TestVersion1Opens(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/terminations.json",
		[]byte(`{"version":1,"data":{"default/ReplicaSet/web/app":[{"hook":5000000000,"exit":3000000000,"at":"2026-12-25T10:00:00Z"}]}}`), 0o600))
	assert.Contains(t, predicted(Load(dir, zap.NewNop()), web("a")), "app 5s to 8s killed=false assumed=false")
}
