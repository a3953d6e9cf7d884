package shutdown

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestARebootWaitsForAReplacementWithTheKubeletRunning(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.controller, w.waitingReason = true, "ErrImagePull"
		w.apiSays = func() error {
			if since := time.Since(w.t0); since > 10*time.Second && since < 20*time.Second {
				return kube.ErrUnreachable
			}
			return nil
		}
		w.run(web())
		j := w.pull(reboot(10 * time.Minute))
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"cordon", "set web surge-requested=true"}, w.take())
		w.do(func() { w.waitingReason = "" })
		<-j.Done()
		assert.Equal(t, api.Complete, j.Report().Shutdown.Outcome)
		assert.Empty(t, j.Report().Shutdown.Harm)
	})
}

func TestARebootIsCalledOffRatherThanStopAServicesLastPod(t *testing.T) {
	const wait = 30 * time.Second
	for name, tt := range map[string]struct {
		trouble func(*world)
		after   time.Duration
		why     string
	}{
		"a bad image":     {func(w *world) { w.waitingReason = "ImagePullBackOff" }, wait, "new is in ImagePullBackOff"},
		"never ready":     {func(w *world) { w.startup = time.Hour }, wait, "its replacement is not ready"},
		"no controller":   {func(w *world) { w.controller = false }, 20 * time.Second, "no winddown controller"},
		"no second copy":  {func(w *world) { w.oneCopy = "it is Recreate" }, wait, "it is Recreate"},
		"nothing is read": {func(w *world) { w.noRole = true }, wait, "cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				w.controller = true
				tt.trouble(w)
				w.run(web())
				w.run(plain("ReplicaSet", "bystander", "1s"))
				trigger := reboot(budget + wait)
				trigger.Wait = wait
				j := w.pull(trigger)
				<-j.Done()
				assert.Equal(t, tt.after, time.Since(w.t0))
				require.ErrorIs(t, w.manager.EndSystem(t.Context(), j), ErrCalledOff)
				require.ErrorContains(t, w.manager.EndSystem(t.Context(), j), tt.why)
				time.Sleep(time.Second)
				calls := w.take()
				assert.Subset(t, []string{"cordon", "set web surge-requested=true", "set web surge-requested=false", "lift", "restore"}, calls)
				assert.Equal(t, slices.Contains(calls, "set web surge-requested=true"), slices.Contains(calls, "set web surge-requested=false"))
				assert.Empty(t, w.story("web")+w.story("bystander"))
				assert.Zero(t, w.excludedAt)
			})
		})
	}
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
		"has become the last of Service web": func(w *world) { w.do(func() { w.waitingReason = "CrashLoopBackOff" }) },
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
		w.controller, w.startup = true, time.Hour
		w.run(web())
		w.pull(reboot(time.Hour))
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
