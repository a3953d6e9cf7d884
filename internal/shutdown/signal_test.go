package shutdown

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestOnlyAPodThatNobodyElseIsStoppingIsSignalledDirectly(t *testing.T) {
	onPath(t, api.Direct, func(t *testing.T, w *world) {
		leaving := plain("ReplicaSet", "leaving", "1s")
		w.run(terminating(leaving, w.t0.Add(29*time.Second)))
		w.run(plain("ReplicaSet", "plain", "1s"))
		w.runtime.Start(plain("ReplicaSet", "unknown", "1s"))

		var paths []string
		for _, p := range w.shutDown(budget).Pods {
			c := p.Containers[0]
			paths = append(paths, string(c.SignalPath)+" "+c.WhyCRI)
			assert.Zero(t, *c.ExitCode)
		}
		assert.Equal(t, []string{"cri the kubelet may have signalled it", "direct ", "cri no API server shows that the kubelet is not stopping it"}, paths)
	})
}

func TestAnAgentThatComesBackOnAnotherPathSendsNoSecondSignal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(actors.Pod("db", 10, actors.Main("app", "never")))
		w.begin(api.Command, budget)
		time.Sleep(3 * time.Second)
		w.crash()
		if w.host.Containers.Processes == nil {
			w.host.Containers.Processes = w
		} else {
			w.host.Containers.Processes = nil
		}
		w.startAgent()
		<-w.manager.Current().Done()
		assert.Equal(t, "app signal 0s, app killed 10s", w.story("db"))
	})
}

func TestWhatTheKubeletMayAlsoSignalGoesOverCRI(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"evicted": func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
		},
		"past its deadline": func(p *corev1.Pod) {
			p.Spec.ActiveDeadlineSeconds, p.Status.StartTime = new(int64(1)), new(metav1.NewTime(time.Now().Add(-time.Minute)))
		},
		"its work done": func(p *corev1.Pod) {
			p.Spec.RestartPolicy = corev1.RestartPolicyNever
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "proxy", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		},
		"its manifest gone":    func(p *corev1.Pod) { p.Annotations[podspec.ConfigSource] = "file" },
		"outlasting the fence": func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(600)) },
	} {
		onPath(t, api.Direct, func(t *testing.T, w *world) {
			pod := actors.Pod("p", 30, actors.Sidecar("proxy", "1s"), actors.Main("app", "1s"))
			change(pod)
			w.run(pod)
			assert.Equal(t, api.OverCRI, w.shutDown(budget).Pods[0].Containers[0].SignalPath, name)
		})
	}
}

func TestTheKernelsWordIsEvidenceAsGoodAsARecord(t *testing.T) {
	for path, wait := range map[api.SignalPath]time.Duration{api.Direct: 3 * time.Second, api.OverCRI: 40 * time.Second} {
		onPath(t, path, func(t *testing.T, w *world) {
			w.run(plain("DaemonSet", "p", "1s"))
			w.do(func() { w.recordsLagUntil = w.t0.Add(40 * time.Second) })
			r := w.begin(api.Logind, budget)
			time.Sleep(wait - time.Millisecond)
			assert.NotContains(t, w.take(), "receipt p")
			time.Sleep(time.Second)
			require.True(t, r.Finished())
			assert.Equal(t, api.Complete, r.Status().Outcome)
			assert.Contains(t, w.take(), "receipt p")
		})
	}
}

func TestAFrozenRuntimeCostsOnlyWhatNeedsIt(t *testing.T) {
	onPath(t, api.Direct, func(t *testing.T, w *world) {
		w.run(actors.OwnedBy("ReplicaSet", actors.Pod("web", 30, actors.Sidecar("proxy", "1s"), actors.Main("app", "1s").ExecHook("1s"))))
		w.run(actors.Pod("stubborn", 3, actors.Main("app", "never")))
		_, err := w.host.Pods(t.Context())
		require.NoError(t, err)
		w.do(func() { w.frozen = true })
		r := w.begin(api.Logind, budget)
		<-r.Done()
		assert.Equal(t, "app signal 10s, app exit 11s, proxy signal 11s, proxy exit 12s", w.story("web"))
		assert.Equal(t, "app signal 2s, app killed 5s", w.story("stubborn"))
		assert.Contains(t, r.Report().Pods[1].Containers[1].Why, "the runtime does not answer")
		assert.Subset(t, w.take(), []string{"delete web", "receipt stubborn,web"})
	})
}

func TestATriggerThatFollowsAnAbortedShutdownSharesItsBudget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.do(func() { w.frozen = true })
		<-w.begin(api.Logind, 10*time.Second).Done()
		<-w.begin(api.SystemStop, 10*time.Second).Done()
		assert.LessOrEqual(t, time.Since(w.t0), 10*time.Second)
	})
}
