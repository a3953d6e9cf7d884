package shutdown

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
)

// handingOver returns a gated pod whose done handler is "true" or "false".
func handingOver(name, done string, timeout int) *corev1.Pod {
	pod := plain("StatefulSet", name, "1s")
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: podspec.Serving}}
	pod.Annotations[api.HandoverAnnotation] = fmt.Sprintf(
		`{timeoutSeconds: %d, begin: {exec: {command: [sleep, "2"]}}, done: {exec: {command: [%q]}}, undo: {exec: {command: ["true"]}}}`, timeout, done)
	return pod
}

func TestAHandoverDelaysOnlyItsPodAndOnlyByItsTimeout(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(handingOver("leader", "false", 20))
		w.run(handingOver("follower", "true", 20))
		malformed := plain("StatefulSet", "malformed", "1s")
		malformed.Annotations[api.HandoverAnnotation] = "done: {"
		w.run(malformed)
		w.run(plain("DaemonSet", "logs", "1s"))
		doc := w.shutDown(budget)

		assert.Equal(t, "app signal 0s, app exit 1s", w.story("follower"))
		assert.Equal(t, "app signal 0s, app exit 1s", w.story("malformed"))
		assert.Equal(t, "app signal 20s, app exit 21s", w.story("leader"))
		assert.Equal(t, "app signal 21s, app exit 22s", w.story("logs"))
		assert.Equal(t, api.Done, result(doc, "follower", api.Handover))
		assert.Equal(t, api.Failed, result(doc, "leader", api.Handover))
		assert.Equal(t, api.Failed, result(doc, "malformed", api.Handover))
		calls := w.take()
		assert.Subset(t, calls, []string{"set leader undo-owed=true", "not-ready leader and its gate"})
		assert.NotContains(t, calls, "set follower undo-owed=true")
	})
}

func TestAHandoverKeepsItsDeadlineAcrossACrashAndWithinTheBudget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(handingOver("short", "false", 20))
		w.run(handingOver("long", "false", 3600))
		w.begin(api.Command, budget)
		time.Sleep(10 * time.Second)
		w.crash()
		w.startAgent()
		<-w.manager.Current().Done()
		assert.Equal(t, "app signal 20s, app exit 21s", w.story("short"))
		assert.Equal(t, "app signal 1m25s, app exit 1m26s", w.story("long"), "time is kept for its grace period")
	})
}

func TestALaterPatchOfTheAnnotationIsIgnored(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("StatefulSet", "db", "1s"))
		w.edit("db", func(pod *corev1.Pod) { pod.Annotations = handingOver("db", "false", 20).Annotations })
		assert.Empty(t, result(w.shutDown(budget), "db", api.Handover))
	})
}

func TestAPodThatIsNotEvictedIsPutBackToWork(t *testing.T) {
	for _, refusal := range []error{errors.New("forbidden"), kube.ErrNotNow} {
		inWorld(t, func(t *testing.T, w *world) {
			w.run(handingOver("db", "false", 5))
			w.fault("evict", refusal)
			pods, _ := w.host.Pods(t.Context())
			r := podstop.Evictor{API: w.life, Handovers: w.manager.Handovers(), Exits: w.host.Containers.Exits}.Evict(t.Context(), w.manager.Plan(pods, w.settings.Policy), pods)
			<-r.Done()
			assert.Equal(t, []string{
				"set db undo-owed=true", "set db stop-requested=false", "set db serving=false", "unlisted", "evict db",
				"reopen db", "set db undo-owed=false", "set db stop-requested=false",
			}, slices.Compact(w.take()))
			assert.Empty(t, w.story("db"))
			assert.Equal(t, 1, r.Report().LeftRunning())
		})
	}
}
