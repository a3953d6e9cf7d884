package shutdown

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
)

func notice(left time.Duration) Trigger {
	return Trigger{Cause: api.Notice, Budget: left, Hard: true}
}

func stubborn() *corev1.Pod {
	return actors.Pod("stubborn", 600, actors.Sidecar("proxy", "1s"), actors.Main("app", "never"))
}

func TestADeadlineCutsAGracePeriodAndKeepsTheOrder(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(stubborn())
		w.run(plain("DaemonSet", "logs", "1s"))
		doc := w.finish(notice(30 * time.Second))
		assert.Equal(t, "app signal 0s, app killed 17s, proxy signal 17s, proxy exit 18s", w.story("stubborn"))
		assert.Equal(t, "app signal 18s, app exit 19s", w.story("logs"))
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		assert.Equal(t, "killed within its 600s grace period, to meet the deadline", doc.Pods[slices.IndexFunc(doc.Pods, func(p api.Pod) bool { return p.Name == "stubborn" })].Containers[1].Why)
		assert.Equal(t, "grace-cut-by-node", doc.Findings[0].ID)
	})
}

func TestUnderADeadlineWaitsGiveWayBeforeGracePeriods(t *testing.T) {
	for left, story := range map[time.Duration]string{
		120 * time.Second: "app hook 27s, app signal 30s", // replaced after 5 s, and then 22 s for its clients
		30 * time.Second:  "app hook 7s, app signal 10s",  // its grace period cannot fit, so it keeps what it is expected to need
		36 * time.Second:  "app hook 2s, app signal 5s",
	} {
		inCluster(t, func(t *testing.T, w *world) {
			pod := web()
			pod.Annotations[api.TrafficDelayAnnotation] = "22s"
			w.run(pod)
			w.finish(notice(left))
			assert.Contains(t, w.story("web"), story)
			assert.Contains(t, w.take(), "evict web", "its replacement starts either way")
		})
	}
}

func TestADeadlineReachesAStopThatIsUnderWay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(stubborn())
		w.begin(api.Logind, budget)
		time.Sleep(time.Second)
		doc := w.finish(notice(30 * time.Second))
		assert.Equal(t, "app signal 0s, app killed 25s, proxy signal 25s, proxy exit 26s", w.story("stubborn"))
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	})
}

func TestADeadlineOutlivesACrash(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(stubborn())
		w.pull(notice(30 * time.Second))
		time.Sleep(5 * time.Second)
		w.crash()
		w.startAgent()
		<-w.manager.Current().Done()
		assert.Equal(t, "app signal 0s, app killed 24s, proxy signal 24s, proxy exit 25s", w.story("stubborn"))
	})
}

func TestALikelyEndShortensWaitsAndNoGracePeriod(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.startup = time.Hour
		w.run(web())
		w.run(actors.OwnedBy("DaemonSet", actors.Pod("slow", 50, actors.Main("app", "45s"))))
		doc := w.finish(Trigger{Cause: api.Logind, GoingDown: true, Budget: 5 * time.Minute, LikelyEnd: time.Minute})
		assert.Regexp(t, `proxy exit [1-5]?\ds$`, w.story("web"))
		assert.Equal(t, []api.HarmID{api.HarmOutage}, doc.KindsOfHarm(), "nothing is killed")
	})
}
