package shutdown

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestAStragglerIsKilledByAnAgentThatNeverKnewItsShutdown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "stubborn", "never"))
		w.shutDown(10 * time.Second)
		<-w.manager.Cancel()
		w.crash()
		w.startAgent()
		time.Sleep(time.Minute)
		assert.Equal(t, "app signal 0s, app killed 30s", w.story("stubborn"))
	})
}

func TestAStragglerIsKilledInTimeWhileTheNextShutdownWaitsForItsTurn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "stubborn", "never"))
		w.shutDown(10 * time.Second)
		<-w.manager.Cancel()
		w.do(func() { w.turnAt = w.t0.Add(time.Hour) })
		w.pull(plainReboot(5 * time.Minute))
		time.Sleep(time.Second)
		w.crash()
		w.startAgent()
		time.Sleep(time.Minute)
		assert.Equal(t, "app signal 0s, app killed 30s", w.story("stubborn"))
	})
}

func TestAJobIsGuardedAndNoHookRepeatedWithoutTheJournal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("Job", "job", "2s"))
		w.run(actors.Pod("db", 30, actors.Main("app", "1s").ExecHook("5s")))
		w.begin(api.Command, budget)
		time.Sleep(time.Second)
		w.crash()
		require.NoError(t, os.Truncate(string(journal.FileIn(w.settings.RunDir)), 10))
		time.Sleep(2 * time.Second)
		w.take()
		w.startAgent()
		synctest.Wait()
		assert.Equal(t, []string{"fail job", "lift", "restore"}, w.take())
		w.shutDown(budget)
		assert.Equal(t, "app hook 0s, app signal 3s, app exit 4s", w.story("db"))
	})
}

func TestAPodThatIsGoneBeforeItsWaveIsNotLeftRunning(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "slow", "10s"))
		w.run(plain("DaemonSet", "logs", "0s"))
		pods, err := w.host.Pods(t.Context())
		require.NoError(t, err)
		r := w.begin(api.Command, budget)
		time.Sleep(time.Second)
		stopper := podstop.Stopper{Containers: w.host.Containers}
		<-stopper.StopPods(t.Context(), w.manager.Plan(pods[:1], w.settings.Policy), pods[:1], w.manager.Handovers()).Done()
		<-r.Done()
		assert.Equal(t, api.Complete, r.Status().Outcome)
	})
}

func TestAnObserverOnlyUndoes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "stubborn", "never"))
		w.run(plain("DaemonSet", "logs", "1s"))
		w.begin(api.Command, budget)
		time.Sleep(time.Second)
		w.crash()
		w.take()
		w.observing = true
		w.startAgent()
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"lift", "restore"}, w.take())
		assert.Equal(t, "app signal 0s", w.story("stubborn"))
		assert.Empty(t, w.story("logs"))
	})
}

func TestASoftRebootEndsTheShutdown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.userspace = "first"
		w.reconfigure(func(*Settings) {})
		w.run(web())
		<-w.begin(api.Logind, budget).Done()
		w.crash()
		w.take()
		w.userspace = "second"
		w.startAgent()
		time.Sleep(time.Second)
		assert.Equal(t, []string{"lift", "restore"}, w.take())
	})
}
