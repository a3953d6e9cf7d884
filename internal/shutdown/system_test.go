package shutdown

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

func reboot(budget time.Duration) Trigger {
	return Trigger{Cause: api.Reboot, Then: api.Reboot, Budget: budget, Hold: time.Minute}
}

func TestARebootIsHandedToSystemdOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "web", "1s"))
		j := w.pull(reboot(budget))
		<-j.Done()
		w.take()
		require.NoError(t, w.manager.EndSystem(t.Context(), j))
		w.crash()
		w.startAgent()
		<-w.manager.Current().Done()
		require.NoError(t, w.manager.EndSystem(t.Context(), w.manager.Current()))
		assert.Equal(t, []string{"systemctl reboot", "pause"}, w.take())
	})
}

func TestARebootThatSystemdRefusesIsUndone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "web", "1s"))
		w.fault("systemctl", errors.New("an inhibitor blocks it"))
		j := w.pull(reboot(budget))
		<-j.Done()
		w.take()
		require.ErrorContains(t, w.manager.EndSystem(t.Context(), j), "an inhibitor blocks it")
		time.Sleep(time.Second)
		assert.Equal(t, []string{"systemctl reboot", "lift", "restore"}, w.take())
	})
}

func TestARebootWaitsForItsTurnBeyondLogindsLimit(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.refusesUntil = w.t0.Add(5 * time.Minute)
		w.run(budgeted("db", plain("StatefulSet", "db", "1s")))
		doc := w.finish(reboot(10 * time.Minute))
		assert.Contains(t, w.story("db"), "app signal 5m0s,")
		assert.Equal(t, api.Done, result(doc, "db", api.Evict))
	})
}

func TestARebootIsCalledOffRatherThanBreakABudget(t *testing.T) {
	for _, kind := range []string{"StatefulSet", "ReplicaSet"} {
		inCluster(t, func(t *testing.T, w *world) {
			w.refusesUntil = w.t0.Add(time.Hour)
			w.run(budgeted("db", plain(kind, "db", "1s")))
			w.run(plain("DaemonSet", "logs", "1s"))
			j := w.pull(reboot(budget))
			<-j.Done()
			require.ErrorIs(t, w.manager.EndSystem(t.Context(), j), ErrCalledOff)
			time.Sleep(time.Second)
			assert.Empty(t, w.story("db")+w.story("logs"))
			assert.Equal(t, []string{"cordon", "pause", "lift", "restore"}, w.take())
			assert.Contains(t, detail(j.Report(), "db", api.Evict), "lacks the consent of disruption budget default/db")
		})
	}
}

func TestARebootIsCalledOffIfItCannotAskForItsTurn(t *testing.T) {
	for name, trouble := range map[string]func(*world){
		"the eviction fails":     func(w *world) { w.fault("evict", errors.New("it has more than one budget")) },
		"the API server is away": func(w *world) { w.apiSays = func() error { return kube.ErrUnreachable } },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				w.run(budgeted("db", plain("StatefulSet", "db", "1s")))
				trouble(w)
				j := w.pull(reboot(budget))
				<-j.Done()
				require.ErrorIs(t, w.manager.EndSystem(t.Context(), j), ErrCalledOff)
				assert.Empty(t, w.story("db"))
			})
		})
	}
}

func TestARebootStopsAPodThatAcceptsToBreakItsBudget(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.refusesUntil, w.decision.BudgetIsSpent = w.t0.Add(time.Hour), true
		db := budgeted("db", plain("StatefulSet", "db", "1s"))
		db.Annotations[api.IgnoreAnnotation] = graph.ExhaustedFinding
		w.run(db)
		pods, err := w.host.Pods(t.Context())
		require.NoError(t, err)
		w.fault("may-evict", errors.New("no budget needs asking"))
		require.NoError(t, CheckBudgets(t.Context(), w.life, pods), "a rehearsal is allowed too")
		doc := w.finish(reboot(budget))
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		assert.Contains(t, detail(doc, "db", api.Evict), "it stops against disruption budget default/db")
	})
}

func TestAShutdownThatIsBeingUndoneCannotBeJoined(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "slow", "20s"))
		first := w.begin(api.Command, budget)
		time.Sleep(time.Second)
		assert.Same(t, first, w.pull(reboot(budget)))

		undone := w.manager.Cancel()
		assert.NotSame(t, first, w.pull(reboot(budget)))
		assert.True(t, clock.Closed(undone), "it waits for the undoing")
	})
}

func TestARebootIsNoLongerCalledOffOnceTheSystemGoesDown(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.refusesUntil = w.t0.Add(time.Hour)
		w.run(budgeted("db", plain("StatefulSet", "db", "1s")))
		w.pull(reboot(time.Hour))
		time.Sleep(time.Second)
		doc := w.finish(Trigger{Cause: api.Logind, Budget: budget, GoingDown: true})
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		assert.Contains(t, w.story("db"), "app exit")
	})
}
