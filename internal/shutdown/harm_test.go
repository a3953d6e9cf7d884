package shutdown

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/test/actors"
)

// The tests in this file are of shutdowns that could go worse with winddown than without.

func TestADeletedPodGetsAHookUnlessTheKubeletBeganIt(t *testing.T) {
	for name, tt := range map[string]struct {
		observed   int64
		kubeletRan bool
		story      string
		evidence   api.Result
	}{
		"acknowledged":            {2, false, "app signal 0s, app exit 1s", api.Done},
		"not acknowledged":        {1, true, "app hook 0s, app signal 1s, app exit 2s", api.Done},
		"an old kubelet that ran": {0, true, "app signal 0s, app exit 1s", api.Unconfirmed},
		"an old one that did not": {0, false, "app hook 0s, app signal 1s, app exit 2s", api.Unconfirmed},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				pod := terminating(actors.Pod("p", 30, actors.Main("app", "1s").ExecHook("1s")), w.t0.Add(20*time.Second))
				pod.Status.ObservedGeneration, w.breached = tt.observed, tt.kubeletRan
				w.run(pod)
				doc := w.shutDown(budget)
				assert.Equal(t, tt.story, w.story("p"))
				assert.Equal(t, tt.evidence, result(doc, "p", api.Fence))
				c := doc.Pods[0].Containers[0]
				assert.Equal(t, !strings.Contains(tt.story, "hook"), c.PreStop.ByKubelet)
				assert.Equal(t, api.OverCRI, c.SignalPath)
			})
		})
	}
}

func TestTheFenceWaitsForAKubeletThatIsAboutToBeginAHook(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		pod := terminating(actors.Pod("p", 30, actors.Main("app", "1s").ExecHook("1s")), w.t0.Add(29*time.Second))
		pod.Status.ObservedGeneration, w.breached = 1, true
		w.run(pod)
		r := w.begin(api.Command, budget)
		time.Sleep(990 * time.Millisecond)
		assert.NotContains(t, w.take(), "pause")
		w.edit("p", func(pod *corev1.Pod) { pod.Status.ObservedGeneration = 2 })
		<-r.Done()
		assert.Equal(t, "app signal 1s, app exit 2s", w.story("p"))
	})
}

func TestAJobCountsAsSucceededOnlyIfNothingInterruptedIt(t *testing.T) {
	app := actors.Main("app", "0s")
	for name, tt := range map[string]struct {
		app  actors.Actor
		ends time.Duration
		want string
	}{
		"in the settle":    {app, time.Second, "succeed job"},
		"in a sleep":       {app.SleepHook(4), 3 * time.Second, "succeed job"},
		"in an exec hook":  {app.ExecHook("4s"), 3 * time.Second, "fail job"},
		"after its signal": {actors.Main("app", "5s"), 3 * time.Second, "fail job"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.run(web())
				w.run(actors.OwnedBy("Job", actors.Pod("job", 30, tt.app)))
				r := w.begin(api.Command, budget)
				time.Sleep(tt.ends)
				w.runtime.Finish("job", "app")
				<-r.Done()
				<-w.manager.Cancel()
				assert.Equal(t, []string{tt.want}, slices.DeleteFunc(w.take(), func(call string) bool { return call != "fail job" && call != "succeed job" }))
			})
		})
	}
}

func TestAHungDiskDelaysAShutdownOnlyOnce(t *testing.T) {
	for _, dir := range []func(Settings) string{func(s Settings) string { return s.StateDir }, func(s Settings) string { return s.RunDir }} {
		inWorld(t, func(t *testing.T, w *world) {
			w.run(web())
			w.hangDisk(dir(w.settings))
			doc := w.shutDown(budget)
			assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
			assert.Equal(t, "app hook 4s, app signal 7s, app exit 8s, proxy signal 8s, proxy exit 9s", w.story("web"))
			assert.Equal(t, 9*time.Second, time.Since(w.t0).Round(time.Millisecond))
			assert.Contains(t, w.take(), "receipt web")
		})
	}
}

func TestASecondTriggerBringsItsDeadlineAndItsHold(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(actors.Pod("slow", 100, actors.Main("app", "90s")))
		w.run(plain("DaemonSet", "logs", "1s"))
		r := w.begin(api.Command, budget)
		time.Sleep(5 * time.Second)
		_, err := w.manager.Start(t.Context(), Trigger{Cause: api.Command, Budget: 30 * time.Second, Hold: time.Hour})
		require.NoError(t, err)
		<-r.Done()
		assert.LessOrEqual(t, time.Since(w.t0), 35*time.Second)
		assert.Contains(t, w.story("logs"), "app exit")
		assert.Equal(t, api.Failed, result(r.Report(), "logs", api.Order))

		time.Sleep(59 * time.Minute)
		assert.True(t, w.isFenced())
		_, err = w.manager.Start(t.Context(), Trigger{Cause: api.Command, Budget: budget, Hold: 2 * time.Hour})
		require.NoError(t, err)
		w.take()
		time.Sleep(119 * time.Minute)
		assert.Equal(t, []string{"pause"}, w.take(), "the timer behind the fence is put off")
		time.Sleep(2 * time.Minute)
		assert.False(t, w.isFenced())
	})
}

func TestAPodThatDoesNotFitIsWarnedOfAndFollowedToItsEnd(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "stubborn", "never"))
		pods, err := w.host.Pods(t.Context())
		require.NoError(t, err)
		w.reconfigure(func(s *Settings) { s.Policy.Budget = 10 * time.Second })
		plan := w.manager.Rehearse(t.Context(), pods, w.settings.Policy, nil)
		require.Len(t, plan.Findings, 1)
		assert.Contains(t, plan.Findings[0].Remedy, "budget: 32s")

		doc := w.shutDown(10 * time.Second)
		assert.Equal(t, plan.Findings, doc.Findings)
		assert.Contains(t, doc.Pods[0].Steps[len(doc.Pods[0].Steps)-1].Detail, "still ran when the budget ended")
		time.Sleep(time.Minute)
		saved, err := LastReport(w.settings.StateDir).Load()
		require.NoError(t, err)
		assert.True(t, saved.Pods[0].Containers[0].Killed)
		assert.Equal(t, doc.Seconds, saved.Seconds)
	})
}

func TestAPodWhoseUnmountFailedIsNotInTheReceiptAndKeepsItsServer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "client", "1s"))
		w.run(plain("ReplicaSet", "other", "1s"))
		w.run(osd())
		w.mounts["client"] = true
		w.fault("unmount", errors.New("busy"))
		doc := w.shutDown(budget)
		assert.Contains(t, w.take(), "receipt other")
		assert.Empty(t, w.story("osd"))
		assert.Equal(t, api.Skipped, result(doc, "osd", api.Stop))
	})
}

func TestAnAPIServerThatIsSlowOrGoneDoesNotPassTheBudgetCheck(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		pod := web()
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		w.run(pod)
		pods, err := w.host.Pods(t.Context())
		require.NoError(t, err)
		w.fault("may-evict", kube.ErrUnreachable)
		require.ErrorIs(t, CheckBudgets(t.Context(), w.life, pods), kube.ErrUnreachable)
		w.fault("may-evict", errors.Join(kube.ErrUnreachable, kube.ErrSlow))
		assert.ErrorIs(t, CheckBudgets(t.Context(), w.life, pods), kube.ErrSlow)
	})
}

func TestASecondTriggerCutsShortAHookThatNoLongerFits(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(actors.Pod("p", 100, actors.Main("app", "0s").SleepHook(90)))
		r := w.begin(api.Command, budget)
		time.Sleep(5 * time.Second)
		_, err := w.manager.Start(t.Context(), Trigger{Cause: api.Command, Budget: 30 * time.Second, Hold: time.Hour})
		require.NoError(t, err)
		<-r.Done()
		assert.Equal(t, "app signal 30s, app exit 30s", w.story("p"))
	})
}

func TestAPodThatStartsJustBeforeTheFenceKeepsItsHook(t *testing.T) {
	j := journal.New(func(journal.Record) error { return nil }, zap.NewNop())
	j.Write(journal.Fenced{Untouched: []string{"late"}})
	j.Write(journal.Admitted{Pods: []api.Pod{{UID: "late", Name: "late"}}})
	assert.True(t, j.Pod("late").Untouched)
	assert.Len(t, j.Report().Pods, 1)
}
