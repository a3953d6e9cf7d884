package shutdown

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/test/actors"
)

// plainReboot is what logind announces.
func plainReboot(wait time.Duration) Trigger {
	return Trigger{Cause: api.Logind, GoingDown: true, Returns: true, Budget: wait + budget, Wait: wait}
}

func refusable(wait time.Duration) Trigger {
	t := reboot(budget + wait)
	t.Wait, t.Returns = wait, true
	return t
}

func (w *world) apiIsAway(from, to time.Duration) {
	w.apiSays = func() error {
		if since := time.Since(w.t0); since >= from && since < to {
			return kube.ErrUnreachable
		}
		return nil
	}
}

func TestHowLongAShutdownWaitsForTheController(t *testing.T) {
	const never = 24 * time.Hour
	powerOff := Trigger{Cause: api.Logind, GoingDown: true, Budget: budget}
	for name, tt := range map[string]struct {
		trigger  Trigger
		trouble  func(*world)
		turnAt   time.Duration
		signalAt string
	}{
		"a reboot outlasts a real boot":          {plainReboot(5 * time.Minute), nil, 200 * time.Second, "3m20s"},
		"but not reboot-timeout":                 {plainReboot(5 * time.Minute), nil, never, "5m0s"},
		"with none, it waits within the budget":  {plainReboot(0), nil, never, "1m14s"},
		"as does a power-off":                    {powerOff, nil, never, "1m14s"},
		"a notice keeps half for the stop":       {Trigger{Cause: api.Notice, Budget: 30 * time.Second, Hard: true}, nil, never, "13s"},
		"no controller is installed":             {plainReboot(5 * time.Minute), func(w *world) { w.missing = true }, never, "0s"},
		"a reboot gives a new leader time":       {plainReboot(5 * time.Minute), func(w *world) { w.silentFrom = w.t0 }, never, "30s"},
		"a power-off does not":                   {powerOff, func(w *world) { w.silentFrom = w.t0 }, never, "3s"},
		"the controller dies during the wait":    {plainReboot(5 * time.Minute), func(w *world) { w.silentFrom = w.t0.Add(25 * time.Second) }, never, "1m0s"},
		"the only API server reboots meanwhile":  {plainReboot(5 * time.Minute), func(w *world) { w.apiIsAway(5*time.Second, 3*time.Minute) }, 200 * time.Second, "3m20s"},
		"it goes during a power-off":             {powerOff, func(w *world) { w.apiIsAway(5*time.Second, 8500*time.Millisecond) }, never, "7s"},
		"another is about to take over":          {plainReboot(5 * time.Minute), func(w *world) { w.apiIsAway(0, 10*time.Second) }, time.Minute, "1m0s"},
		"none does":                              {plainReboot(5 * time.Minute), func(w *world) { w.apiIsAway(0, 30100*time.Millisecond) }, never, "30s"},
		"a power-off waits for none":             {powerOff, func(w *world) { w.apiIsAway(0, time.Second) }, never, "0s"},
		"a queue that moves extends the timeout": {refusable(time.Minute), func(w *world) { w.movesEvery = 50 * time.Second }, 10 * time.Minute, "10m0s"},
		"--force ends the wait": {plainReboot(5 * time.Minute), func(w *world) {
			time.AfterFunc(42*time.Second, func() {
				_, _ = w.manager.Start(context.Background(), Trigger{Cause: api.Reboot, Budget: time.Hour, Force: true})
			})
		}, never, "42s"},
	} {
		t.Run(name, func(t *testing.T) {
			onPath(t, api.OverCRI, func(t *testing.T, w *world) {
				if w.turnAt = w.t0.Add(tt.turnAt); tt.trouble != nil {
					tt.trouble(w)
				}
				w.run(plain("DaemonSet", "logs", "1s"))
				doc := w.finish(tt.trigger)
				assert.Contains(t, w.story("logs"), "app signal "+tt.signalAt+",")
				assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
				assert.Equal(t, tt.trigger.Hard, doc.Pods[0].LimitSeconds > 0, "a wait costs no grace")
				assert.InDelta(t, float64(doc.Seconds), float64(doc.Shutdown.PlannedSeconds), 0.2, "the plan begins where the wait ends")
			})
		})
	}
}

func TestNothingOnTheNodeChangesWhileItWaits(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.turnAt, w.surges = w.t0.Add(time.Minute), true
		w.run(web())
		j := w.pull(plainReboot(5 * time.Minute))
		time.Sleep(30 * time.Second)
		assert.Equal(t, journal.Turn{Stage: api.StageWaiting, Message: "Another node has the turn."}, j.Status().Turn)
		w.crash()
		w.startAgent()
		time.Sleep(34 * time.Second)
		assert.Empty(t, w.take())
		assert.Nil(t, w.manager.Stopping())
		assert.Contains(t, w.told[0], "Another node has the turn.\nTo skip the wait, run: winddown reboot --force")

		j = w.manager.Current()
		<-j.Done()
		assert.Equal(t, "app hook 1m7s, app signal 1m10s, app exit 1m11s, proxy signal 1m11s, proxy exit 1m12s", w.story("web"))
		assert.Equal(t, api.Seconds(65+120), j.Report().Shutdown.BudgetSeconds, "what is left of the wait is not for stopping")
		assert.Empty(t, j.Report().Shutdown.Harm)
	})
}

func TestAServiceForOneOfAnOperatorsPodsMayBeWithoutAnEndpoint(t *testing.T) {
	for harm, spared := range [][]string{{"web"}, nil} {
		inCluster(t, func(t *testing.T, w *world) {
			w.decision = resource.Decision{NoMove: "it is pinned", SparedServices: spared}
			w.run(web())
			assert.Len(t, w.finish(plainReboot(time.Minute)).Shutdown.Harm, harm)
		})
	}
}

func TestARebootThatIsCalledOffHasInterruptedNobody(t *testing.T) {
	const wait = time.Minute
	for name, tt := range map[string]struct {
		trouble func(*world)
		after   time.Duration
		why     string
	}{
		"it is not safe":      {func(w *world) { w.refusal = "Service web would have no endpoint." }, 0, "Service web would"},
		"its request is gone": {func(w *world) { w.lostRequest = true }, 0, "taken off the Node"},
		"no turn":             {func(w *world) { w.turnAt = w.t0.Add(time.Hour) }, wait, "Another node has the turn"},
		"no replacement":      {func(w *world) { w.surges, w.startup = true, time.Hour }, wait, "A replacement is not ready"},
		"no controller":       {func(w *world) { w.missing = true }, 0, "is not installed"},
		"a silent controller": {func(w *world) { w.silentFrom = w.t0 }, 30 * time.Second, "does not answer"},
		"no API server":       {func(w *world) { w.apiIsAway(0, 30100*time.Millisecond) }, 30 * time.Second, "no API server"},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				tt.trouble(w)
				w.run(web())
				j := w.pull(refusable(wait))
				<-j.Done()
				assert.Equal(t, tt.after, time.Since(w.t0))
				require.ErrorIs(t, w.manager.EndSystem(t.Context(), j), ErrCalledOff)
				require.ErrorContains(t, w.manager.EndSystem(t.Context(), j), tt.why)
				time.Sleep(5 * time.Second)
				assert.Equal(t, []string{"lift", "restore"}, slices.Compact(w.take()))
				assert.Empty(t, w.story("web"))
				assert.Empty(t, Reports(w.settings.StateDir), "the last real shutdown stays the last")
			})
		})
	}
}

func TestARebootThatWaitsEndsWithItsAgent(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.turnAt = w.t0.Add(time.Minute)
		w.run(web())
		w.pull(refusable(time.Hour))
		time.Sleep(time.Second)
		w.crash()
		w.startAgent()
		time.Sleep(2 * time.Minute)
		assert.Empty(t, w.story("web"), "its command has told the user that it failed")
		assert.Nil(t, w.manager.Current())
	})
}

func TestARebootStopsNoPodThatItCouldNotWithdraw(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.run(actors.OwnedBy("StatefulSet", web()))
		w.replacedAt["web"] = w.t0.Add(-time.Hour)
		w.fault("not-ready", kube.ErrUnreachable)
		j := w.pull(reboot(budget))
		<-j.Done()
		require.ErrorContains(t, w.manager.EndSystem(t.Context(), j), "default/web cannot be withdrawn")
		assert.Empty(t, w.story("web"))
	})
}

func TestARebootIsCalledOffForWhatGoesWrongBehindTheFence(t *testing.T) {
	for why, trouble := range map[string]func(*world){
		"has become the last of Service web": func(w *world) { w.do(func() { w.startup = 2 * time.Hour }) },
		"no API server": func(w *world) {
			w.crash()
			w.do(func() { w.apiSays = func() error { return kube.ErrUnreachable } })
			w.startAgent()
		},
	} {
		inCluster(t, func(t *testing.T, w *world) {
			w.run(plain("ReplicaSet", "slow", "20s"))
			w.run(actors.OwnedBy("DaemonSet", web()))
			w.replacedAt["web"] = w.t0.Add(-time.Hour)
			w.pull(reboot(budget))
			time.Sleep(5 * time.Second)
			trouble(w)
			j := w.manager.Current()
			<-j.Done()
			assert.Contains(t, j.Status().WhyCancelled, why)
			assert.Empty(t, w.story("web"))
		})
	}
}

func TestANoticeEndsARebootsWait(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.surges, w.startup = true, time.Hour
		w.run(web())
		w.pull(refusable(time.Hour))
		time.Sleep(time.Second)
		doc := w.finish(Trigger{Cause: api.Notice, Budget: budget})
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		assert.Zero(t, doc.Pods[0].LimitSeconds)
	})
}

func TestLoadBalancersLeaveOnlyOnceNoPodIsTheLastToServe(t *testing.T) {
	for name, elsewhere := range map[string]bool{"0s": true, "7s": false} {
		inCluster(t, func(t *testing.T, w *world) {
			if w.run(web()); elsewhere {
				w.replacedAt["web"] = w.t0.Add(-time.Hour)
			}
			w.startup = 6900 * time.Millisecond
			w.shutDown(budget)
			assert.Equal(t, name, w.excludedAt.Sub(w.t0).String())
		})
	}
}
