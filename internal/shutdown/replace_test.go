package shutdown

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/test/actors"
)

// inCluster runs test with replace: first, as by default.
func inCluster(t *testing.T, test func(*testing.T, *world)) {
	inWorld(t, func(t *testing.T, w *world) {
		w.reconfigure(func(s *Settings) { s.Policy.Replace = api.ReplaceFirst })
		test(t, w)
	})
}

func budgeted(budget string, pod *corev1.Pod) *corev1.Pod {
	pod.Labels["budget"], pod.Status.Conditions = budget, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

func detail(doc api.Document, pod string, phase api.Phase) string {
	steps := doc.Pods[slices.IndexFunc(doc.Pods, func(p api.Pod) bool { return p.Name == pod })].Steps
	return steps[slices.IndexFunc(steps, func(s api.Step) bool { return s.Phase == phase })].Detail
}

func TestAPodServesUntilItIsReplacedAndThenGetsItsHookAndGrace(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.run(web())
		dns := plain("ReplicaSet", "dns", "never")
		dns.Spec.PriorityClassName = "system-cluster-critical"
		w.run(dns)
		w.run(plain("DaemonSet", "logs", "1s"))
		r := w.begin(api.Logind, budget)
		time.Sleep(4 * time.Second)
		assert.ElementsMatch(t, []string{"cordon", "pause", "evict web", "evict dns"}, w.take(), "all that can move is evicted at the start")
		assert.Equal(t, api.Waiting, result(r.Report(), "web", api.Wait))
		<-r.Done()
		assert.Equal(t, "app hook 7s, app signal 10s, app exit 11s, proxy signal 11s, proxy exit 12s", w.story("web"))
		assert.Equal(t, "app signal 12s, app exit 13s", w.story("logs"))
		assert.Equal(t, "app signal 13s, app killed 43s", w.story("dns"))
		assert.Equal(t, api.Done, result(r.Report(), "web", api.Wait))
		assert.Subset(t, w.take(), []string{"delete web", "delete dns"})
		assert.Equal(t, []string{"logs"}, w.shownStopped)
		assert.Equal(t, w.host.Containers.Processes != nil, r.Report().Pods[0].Containers[0].SignalPath == api.Direct)
	})
}

func TestASurgedPodIsEvictedOnlyOnceItsReplacementIsReady(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.surges, w.startup = true, 75*time.Second // the wait before the fence ends first
		w.run(web())
		w.run(actors.OwnedBy("StatefulSet", actors.Pod("slow", 100, actors.Main("app", "1s"))))
		r := w.begin(api.Logind, budget+10*time.Second)
		time.Sleep(74 * time.Second)
		calls := w.take()
		assert.Contains(t, calls, "pause")
		assert.NotContains(t, calls, "evict web")
		<-r.Done()
		assert.Equal(t, []string{"evict web", "not-ready web", "unlisted", "delete web", "receipt slow,web"}, w.take())
	})
}

func TestAStorageServerIsNeverReplacedFirst(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		server := web()
		server.Annotations[api.ClassAnnotation] = "storage"
		w.run(server)
		assert.Contains(t, detail(w.shutDown(budget), "web", api.Wait), "it serves volumes")
		assert.NotContains(t, w.take(), "evict web")
	})
}

func TestLoadBalancersGetTheirTimeWithoutAnySlack(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.run(actors.OwnedBy("ReplicaSet", actors.Pod("ingress", 300, actors.Main("app", "1s").Serving("tcp"))))
		w.services = []corev1.Service{{ObjectMeta: metav1.ObjectMeta{Name: "ingress"}, Spec: corev1.ServiceSpec{ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal}}}
		w.replacedAt["ingress"] = w.t0.Add(-time.Hour)
		w.shutDown(budget)
		assert.Contains(t, w.story("ingress"), "app signal 12s")
	})
}

func TestNobodyWaitsForAReplacementThatCannotCome(t *testing.T) {
	for name, tt := range map[string]struct {
		prepare     func(*world, *corev1.Pod)
		hookAt, why string
		evicted     bool
	}{
		"a single node":    {func(w *world, _ *corev1.Pod) { w.decision.NoMove = graph.NoRoom }, "2s", "no other node", false},
		"Recreate":         {func(w *world, _ *corev1.Pod) { w.decision.OneCopy = "it is Recreate" }, "2s", "it is Recreate", false},
		"the opt-out":      {func(_ *world, p *corev1.Pod) { p.Annotations[api.ReplaceAnnotation] = "after" }, "2s", "replace: after", false},
		"a StatefulSet":    {func(_ *world, p *corev1.Pod) { actors.OwnedBy("StatefulSet", p) }, "2s", "only once it is gone", false},
		"data on the node": {func(_ *world, p *corev1.Pod) { with(claim("local"), p) }, "2s", "volume v has data on this node", false},
		"a bad image":      {func(w *world, _ *corev1.Pod) { w.decision.NoReplacement = "new is in ImagePullBackOff" }, "2s", "new is in ImagePullBackOff", true},
		"never ready":      {func(w *world, _ *corev1.Pod) { w.startup = time.Hour }, "1m16s", "replace: after", true},
		"the API server goes": {func(w *world, _ *corev1.Pod) {
			w.startup = time.Hour
			time.AfterFunc(900*time.Millisecond, func() { w.do(func() { w.apiSays = func() error { return kube.ErrUnreachable } }) })
		}, "4s", "no API server", true},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				pod := web()
				tt.prepare(w, pod)
				w.run(pod)
				doc := w.shutDown(budget)
				assert.Contains(t, w.story("web"), "app hook "+tt.hookAt+",")
				assert.Contains(t, detail(doc, "web", api.Wait), tt.why)
				assert.Zero(t, doc.Pods[0].LimitSeconds, "a wait costs no grace")
				assert.Equal(t, tt.evicted, slices.Contains(w.take(), "evict web"))
			})
		})
	}
}

func TestWithoutAController(t *testing.T) {
	for name, tt := range map[string]struct {
		prepare func(*world, *corev1.Pod)
		hookAt  string
		calls   []string
		outage  bool
	}{
		"the last pod leaves as in a drain":        {func(*world, *corev1.Pod) {}, "0s", []string{"evict web", "delete web"}, true},
		"one that may run twice is replaced first": {func(_ *world, p *corev1.Pod) { p.Annotations[api.ReplaceAnnotation] = "first" }, "7s", []string{"evict web", "not-ready web", "delete web"}, false},
		"one with a volume never runs twice": {
			func(_ *world, p *corev1.Pod) { with(claim("remote"), p) }, "0s", []string{"delete web"}, true,
		},
		"one of several is withdrawn": {
			func(w *world, _ *corev1.Pod) { w.replacedAt["web"] = w.t0.Add(-time.Hour) }, "2s", []string{"evict web", "not-ready web", "delete web"}, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				pod := budgeted("web", web())
				w.missing = true
				tt.prepare(w, pod)
				w.run(pod)
				doc := w.shutDown(budget)
				assert.Contains(t, w.story("web"), "app hook "+tt.hookAt+",")
				calls := w.take()
				for _, call := range []string{"evict web", "not-ready web", "delete web"} {
					assert.Equal(t, slices.Contains(tt.calls, call), slices.Contains(calls, call), call)
				}
				assert.Equal(t, tt.outage, slices.Contains(doc.KindsOfHarm(), api.HarmOutage))
			})
		})
	}
}

func TestUnderAShortNoticeAPodStillWaitsForItsReplacement(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.run(web())
		doc := w.finish(Trigger{Cause: api.Notice, Budget: 29 * time.Second, Hard: true})
		assert.Equal(t, "app hook 7s, app signal 10s, app exit 11s, proxy signal 11s, proxy exit 12s", w.story("web"))
		assert.Empty(t, doc.Shutdown.Harm)
	})
}

func TestAPodWaitsForTheConsentOfItsDisruptionBudget(t *testing.T) {
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	for name, tt := range map[string]struct {
		pod      *corev1.Pod
		prepare  func(*world)
		signalAt string
		call     string
		result   api.Result
	}{
		"a StatefulSet":      {plain("StatefulSet", "db", "1s"), func(*world) {}, "20s", "evict db", api.Done},
		"with local data":    {with(scratch, plain("StatefulSet", "db", "1s")), func(*world) {}, "20s", "may-evict db", api.Done},
		"a ReplicaSet":       {plain("ReplicaSet", "db", "1s"), func(*world) {}, "20s", "evict db", api.Done},
		"no consent in time": {plain("StatefulSet", "db", "1s"), func(w *world) { w.refusesUntil = w.t0.Add(time.Hour) }, "1m16s", "not-ready db", api.Failed},
		"it never allows":    {plain("ReplicaSet", "db", "1s"), func(w *world) { w.decision.BudgetIsSpent = true }, "0s", "terminate db", api.Failed},
		"it is not ready":    {plain("ReplicaSet", "db", "1s"), func(*world) {}, "0s", "terminate db", api.Skipped},
		"the server falters": {plain("StatefulSet", "db", "1s"), func(w *world) {
			w.apiSays = func() error {
				if since := time.Since(w.t0); since > 5*time.Second && since < 12*time.Second {
					return apierrors.NewServiceUnavailable("etcd has no leader")
				}
				return nil
			}
		}, "20s", "evict db", api.Done},
		"--force joins": {plain("StatefulSet", "db", "1s"), func(w *world) {
			time.AfterFunc(4900*time.Millisecond, func() {
				_, _ = w.manager.Start(context.Background(), Trigger{Cause: api.Command, Budget: time.Hour, Force: true})
			})
		}, "5s", "not-ready db", api.Failed},
		"it fits nowhere else": {plain("StatefulSet", "db", "1s"), func(w *world) { w.decision.NoMove = graph.NoRoom }, "20s", "may-evict db", api.Done},
		"no controller":        {plain("ReplicaSet", "db", "1s"), func(w *world) { w.missing = true }, "20s", "evict db", api.Done},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, w *world) {
				w.refusesUntil = w.t0.Add(20 * time.Second)
				tt.prepare(w)
				if budgeted("db", tt.pod); tt.result == api.Skipped {
					tt.pod.Status.Conditions = nil
				}
				w.run(tt.pod)
				w.run(plain("StatefulSet", "other", "1s"))
				doc := w.shutDown(budget)
				assert.Contains(t, w.story("db"), "app signal "+tt.signalAt+",")
				assert.Contains(t, w.story("other"), "app signal 0s,")
				assert.Equal(t, tt.result, result(doc, "db", api.Evict))
				calls := w.take()
				require.Contains(t, calls, tt.call)
				if tt.result != api.Skipped {
					assert.LessOrEqual(t, slices.Index(calls, tt.call), slices.Index(calls, "not-ready db"))
				}
			})
		})
	}
}

func TestBudgetsAreTakenInOneOrder(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.refusesUntil = w.t0.Add(20 * time.Second)
		w.run(budgeted("db2", plain("StatefulSet", "a", "1s")))
		w.run(budgeted("db", plain("StatefulSet", "b", "1s")))
		w.shutDown(budget)
		assert.Equal(t, []string{"cordon", "pause", "evict b"}, w.take()[:3])
		assert.Contains(t, w.story("a"), "app signal 20s")
	})
}

func TestServicesThatNeedMoreThanReadiness(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		serving := func(name string, delay string, spec corev1.ServiceSpec) {
			w.run(actors.OwnedBy("ReplicaSet", actors.Pod(name, 30, actors.Main("app", "1s").Serving("tcp"))))
			w.services = append(w.services, corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{api.TrafficDelayAnnotation: delay}}, Spec: spec})
		}
		serving("local", "", corev1.ServiceSpec{ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal})
		serving("slow", "20s", corev1.ServiceSpec{})
		serving("peers", "", corev1.ServiceSpec{PublishNotReadyAddresses: true})
		r := w.begin(api.Logind, budget)
		time.Sleep(14 * time.Second)
		calls := w.take()
		assert.NotContains(t, calls, "not-ready local", "kube-proxy would drop what load balancers still send")
		assert.Contains(t, calls, "no-address peers")
		assert.NotContains(t, calls, "no-address slow")
		<-r.Done()
		for pod, at := range map[string]string{"local": "17s", "slow": "25s", "peers": "7s"} {
			assert.Contains(t, w.story(pod), "app signal "+at, pod)
		}
	})
}

func TestAPodThatStartedBehindTheFenceKeepsItsHookWhenTheNextProcessEvictsIt(t *testing.T) {
	inCluster(t, func(t *testing.T, w *world) {
		w.run(plain("StatefulSet", "slow", "20s"))
		w.begin(api.Logind, budget)
		time.Sleep(time.Second)
		late := web()
		late.Annotations[api.ReplaceAnnotation] = api.ReplaceFirst // the controller has not seen it
		w.run(late)
		w.crash()
		w.startAgent()
		<-w.manager.Current().Done()
		assert.Contains(t, w.take(), "evict web")
		assert.Equal(t, "app hook 8s, app signal 11s, app exit 12s, proxy signal 12s, proxy exit 13s", w.story("web"))
	})
}

func TestACrashBetweenTheEvictionAndTheStopCostsNoHook(t *testing.T) {
	for _, controller := range []bool{false, true} {
		inCluster(t, func(t *testing.T, w *world) {
			w.surges = controller
			w.run(web())
			w.begin(api.Logind, budget)
			time.Sleep(2 * time.Second)
			w.crash()
			w.startAgent()
			<-w.manager.Current().Done()
			assert.Equal(t, "app hook 7s, app signal 10s, app exit 11s, proxy signal 11s, proxy exit 12s", w.story("web"))
			assert.Contains(t, w.take(), "delete web")
		})
	}
}
