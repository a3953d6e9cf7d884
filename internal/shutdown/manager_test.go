package shutdown

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestACrashAtAnyMomentKeepsOrderAndDeadlines(t *testing.T) {
	for crashAt := 250 * time.Millisecond; crashAt < 17*time.Second; crashAt += 500 * time.Millisecond {
		t.Run(fmt.Sprint(crashAt), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				web := w.run(web())
				db := w.run(actors.Pod("db", 10, actors.Sidecar("proxy", "1s"), actors.Main("app", "never").SleepHook(4)))
				logs := w.run(actors.OwnedBy("DaemonSet", actors.Pod("logs", 30, actors.Main("app", "1s").ExecHook("1s"))))
				w.begin(api.Command, budget)
				time.Sleep(crashAt)
				w.crash()
				time.Sleep(400 * time.Millisecond)
				w.startAgent()
				r := w.manager.Current()
				<-r.Done()

				actors.EmbeddedLog(&w.runtime, "web").Verify(t, web, w.t0)
				actors.EmbeddedLog(&w.runtime, "logs").Verify(t, logs, w.t0)
				log := actors.EmbeddedLog(&w.runtime, "db")
				log.Verify(t, db, w.t0)
				doc := r.Report()
				began := w.t0.Add(doc.Pods[0].StartAt.Duration())
				assert.WithinRange(t, log.At(t, "app", actors.Term), began.Add(3999*time.Millisecond), began.Add(4500*time.Millisecond))
				assert.WithinRange(t, log.At(t, "app", actors.Last), began.Add(9999*time.Millisecond), began.Add(12500*time.Millisecond))
				assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
				assert.Zero(t, doc.LeftRunning())
			})
		})
	}
}

func TestCancellingFinishesThePodsUnderWayAndBeginsNoOthers(t *testing.T) {
	for after, want := range map[time.Duration]string{
		time.Second:     "",
		3 * time.Second: "app hook 2s, app signal 5s, app exit 6s, proxy signal 6s, proxy exit 7s",
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.run(web())
			w.run(plain("DaemonSet", "logs", "1s"))
			r := w.begin(api.Logind, budget)
			time.Sleep(after)
			<-w.manager.Cancel()
			assert.Equal(t, want, w.story("web"))
			assert.Empty(t, w.story("logs"))
			assert.Equal(t, api.Cancelled, r.Report().Shutdown.Outcome)
			calls := w.take()
			assert.Equal(t, []string{"lift", "restore"}, calls[len(calls)-2:])
			assert.False(t, InProgress(w.settings.RunDir))
		})
	}
}

func TestACancellationOutlivesACrash(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "slow", "20s"))
		w.run(plain("DaemonSet", "logs", "1s"))
		w.begin(api.Command, budget)
		time.Sleep(time.Second)
		w.manager.Cancel()
		w.crash()
		w.startAgent()
		time.Sleep(time.Minute)
		assert.Empty(t, w.story("logs"))
		assert.Contains(t, w.take(), "lift")
	})
}

func TestAnAgentInAPodUndoesWhatItFindsBegun(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "slow", "20s"))
		w.run(plain("DaemonSet", "logs", "1s"))
		w.begin(api.Command, budget)
		time.Sleep(time.Second)
		w.crash()
		w.take()
		w.settings.Resume = false
		w.startAgent()
		time.Sleep(time.Minute)
		assert.Empty(t, w.story("logs"))
		assert.Equal(t, []string{"lift", "restore"}, w.take())
	})
}

func TestAKubeletThatWasBroughtBackIsNotFencedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.shutDown(budget)
		w.crash()
		w.take()
		w.breached = true
		w.startAgent()
		synctest.Wait()
		assert.Equal(t, []string{"lift", "restore"}, w.take())
		assert.Nil(t, w.manager.Current())
	})
}

func TestNothingStopsIfTheKubeletCannotBeFenced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(web())
		w.fault("pause", errors.New("no timer"))
		assert.Equal(t, api.Aborted, w.shutDown(budget).Shutdown.Outcome)
		synctest.Wait()
		assert.Equal(t, []string{"cordon", "pause", "lift", "restore"}, w.take())
		assert.Empty(t, w.story("web"))
	})
}

func TestUndoFollowsTheHoldAndIsRetried(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.shutDown(budget)
		w.take()
		w.fault("restore", kube.ErrUnreachable)
		time.Sleep(9 * time.Minute)
		assert.Empty(t, w.take())
		time.Sleep(2 * time.Minute)
		assert.Nil(t, w.manager.Current(), "the kubelet is back, API server or not")
		assert.FileExists(t, string(w.settings.undoFile()))

		w.fault("restore", nil)
		time.Sleep(time.Minute)
		assert.NoFileExists(t, string(w.settings.undoFile()))
	})
}

func TestNothingIsUndoneWhileTheSystemStops(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.stopping = true
		w.shutDown(budget)
		time.Sleep(time.Hour)
		assert.NotContains(t, w.take(), "lift")

		w.run(web())
		w.manager.Cancel()
		<-w.begin(api.SystemStop, budget).Done()
		assert.Contains(t, w.story("web"), "proxy exit", "a shutdown that was called off makes way for the system's")
		assert.NotContains(t, w.take(), "lift")
	})
}

func TestAnAgentThatIsBackAfterTheBudgetStopsNothingMore(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("Job", "job", "5s"))
		w.run(plain("DaemonSet", "logs", "1s"))
		w.begin(api.Command, budget)
		time.Sleep(time.Second)
		w.crash()
		time.Sleep(budget)
		w.take()
		w.startAgent()
		r := w.manager.Current()
		<-r.Done()
		assert.Equal(t, []string{"fail job", "pause"}, w.take())
		assert.Empty(t, w.story("logs"))
		assert.Equal(t, api.Partial, r.Status().Outcome)
	})
}

// The files in testdata/v1 are as the first release wrote them, in the middle of
// a shutdown. They are never regenerated.
func TestStateOfVersion1Opens(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(web())
		w.crash()
		require.NoError(t, os.CopyFS(w.settings.RunDir, os.DirFS("testdata/v1")))
		doc, err := LastReport(w.settings.RunDir).Load()
		require.NoError(t, err)
		assert.Equal(t, api.Seconds(6), *doc.Pods[0].Containers[1].Planned.EndAt)

		time.Sleep(4 * time.Second)
		w.startAgent()
		<-w.manager.Current().Done()
		assert.Equal(t, "app signal 4s, app exit 5s, proxy signal 5s, proxy exit 6s", w.story("web"), "the journal has its hook as begun")
	})
}
