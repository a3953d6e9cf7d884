package shutdown

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/test/actors"
)

const budget = 2 * time.Minute

func web() *corev1.Pod {
	return actors.OwnedBy("ReplicaSet", actors.Pod("web", 30, actors.Sidecar("proxy", "1s"), actors.Main("app", "1s").Serving("tcp").ExecHook("3s")))
}

func plain(owner, name, exits string) *corev1.Pod {
	return actors.OwnedBy(owner, actors.Pod(name, 30, actors.Main("app", exits)))
}

func with(source corev1.VolumeSource, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "v", VolumeSource: source})
	return pod
}

func mountedAt(path string, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: path}}
	return pod
}

func claim(name string) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
}

// terminating has pod deleted, and the kubelet at work on it.
func terminating(pod *corev1.Pod, until time.Time) *corev1.Pod {
	pod.DeletionTimestamp, pod.Generation, pod.Status.ObservedGeneration = new(metav1.NewTime(until)), 2, 2
	return pod
}

func osd() *corev1.Pod {
	return with(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev"}}, plain("ReplicaSet", "osd", "1s"))
}

func result(doc api.Document, pod string, phase api.Phase) api.Result {
	p := doc.Pods[slices.IndexFunc(doc.Pods, func(p api.Pod) bool { return p.Name == pod })]
	return api.ResultOf(p.Steps, phase)
}

func TestPhasesRunInOrderAndAsPlanned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		apiserver := plain("Node", "apiserver", "1s")
		apiserver.Labels["component"], apiserver.Spec.PriorityClassName = "kube-apiserver", "system-node-critical"
		w.run(apiserver)
		w.run(plain("DaemonSet", "logs", "never"))
		w.run(with(claim("remote"), plain("StatefulSet", "db", "2s")))
		w.run(web())
		w.mounts["db"] = true

		doc := w.shutDown(budget)
		assert.Equal(t, []string{
			"cordon", "pause",
			"not-ready web", "unlisted", "delete web",
			"not-ready db", "unlisted", "unmount db", "delete db",
			"not-ready logs", "unlisted",
			"receipt db,logs,web", "not-ready apiserver", "unlisted",
			"receipt apiserver,db,logs,web",
		}, w.take())
		assert.Equal(t, "app hook 2s, app signal 5s, app exit 6s, proxy signal 6s, proxy exit 7s", w.story("web"))
		assert.Equal(t, "app signal 9s, app killed 39s", w.story("logs"))
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
		for _, p := range doc.Pods {
			for _, c := range p.Containers {
				assert.Equal(t, *c.Planned, c.Times, p.Name)
			}
		}
		saved, err := LastReport(w.settings.StateDir).Load()
		require.NoError(t, err)
		assert.Equal(t, doc.Pods, saved.Pods)
	})
}

func TestNothingThatHangsOutlastsTheBudgetOrHoldsUpAnotherPod(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(web())
		w.run(actors.Pod("hook", 600, actors.Main("app", "1s").ExecHook("never")))
		w.run(plain("ReplicaSet", "shim", "1s"))
		w.run(plain("ReplicaSet", "mount", "1s"))
		w.run(plain("DaemonSet", "logs", "1s"))
		w.hang("shim")
		w.mounts["mount"] = true
		w.fault("unmount", errHang)
		w.fault("unlisted", errHang)
		w.fault("receipt", errHang)

		doc := w.shutDown(time.Minute)
		assert.LessOrEqual(t, time.Since(w.t0), time.Minute)
		assert.Equal(t, "app hook 7.4s, app signal 10.4s, app exit 11.4s, proxy signal 11.4s, proxy exit 12.4s", w.story("web"))
		assert.Equal(t, "app hook 7.4s, app signal 44.4s, app exit 45.4s", w.story("hook"))
		assert.Contains(t, w.story("logs"), "app exit")
		assert.Equal(t, api.Partial, doc.Shutdown.Outcome)
		assert.Equal(t, api.Unconfirmed, result(doc, "web", api.Withdraw))
		assert.Equal(t, api.Failed, result(doc, "mount", api.Unmount))
		calls := w.take()
		assert.NotContains(t, calls, "delete shim", "nothing shows that it has stopped")
		assert.NotContains(t, calls, "delete mount")
	})
}

func TestAShortBudgetKillsNoDatabase(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(with(claim("remote"), actors.Pod("db", 300, actors.Main("app", "100s"))))
		w.run(osd())
		w.mounts["db"] = true
		doc := w.shutDown(30 * time.Second)
		assert.Equal(t, 2, doc.LeftRunning())
		time.Sleep(time.Hour)
		assert.Equal(t, "app signal 0s, app exit 1m40s", w.story("db"))
		assert.Empty(t, w.story("osd"))
	})
}

func TestAContainerThatOutlivesTheBudgetIsKilledWhenItsGraceEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(plain("ReplicaSet", "stubborn", "never"))
		assert.Equal(t, 1, w.shutDown(10*time.Second).LeftRunning())
		<-w.manager.Cancel()
		time.Sleep(time.Minute)
		assert.Equal(t, "app signal 0s, app killed 30s", w.story("stubborn"))
	})
}

func TestStorageWaitsForAStraggler(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(with(claim("remote"), actors.Pod("db", 300, actors.Main("app", "52s"))))
		w.run(osd())
		w.mounts["db"] = true
		doc := w.shutDown(time.Minute)
		assert.Equal(t, "app signal 52s, app exit 53s", w.story("osd"))
		assert.Equal(t, api.Complete, doc.Shutdown.Outcome)
	})
}

func TestLateStartersAreStoppedAndNotKilled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		pod := actors.Pod("slow", 30, actors.Main("app", "5s"), actors.Main("late", "1s"))
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		w.run(pod)
		r := w.begin(api.Command, budget)
		time.Sleep(time.Second)
		w.runtime.StartContainer(pod, "late")
		w.runtime.Start(actors.Pod("unknown", 30, actors.Main("app", "1s").ExecHook("1s")))
		<-r.Done()
		assert.Equal(t, "app signal 0s, app exit 5s, late signal 5s, late exit 6s", w.story("slow"))
		assert.Equal(t, "app hook 6s, app signal 7s, app exit 8s", w.story("unknown"))
		assert.True(t, r.Report().Pods[1].Unordered)
	})
}

func TestATerminatingPodGetsNoSecondHookAndTheRestOfItsGrace(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		pod := actors.OwnedBy("DaemonSet", actors.Pod("leaving", 30, actors.Main("exec", "never").ExecHook("1s"), actors.Main("sleep", "1s").SleepHook(15)))
		terminating(pod, w.t0.Add(19*time.Second)).DeletionGracePeriodSeconds = new(int64(30))
		w.run(pod)
		w.run(plain("ReplicaSet", "other", "10s"))
		w.shutDown(budget)
		assert.Equal(t, "exec signal 0s, sleep signal 5s, sleep exit 6s, exec killed 20s", w.story("leaving"))
	})
}

func TestAnHTTPHookThatTheKubeletBeganIsGivenTime(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		pod := actors.Pod("leaving", 30, actors.Main("app", "1s").HTTPHook("12s"))
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http"}}
		terminating(pod, w.t0.Add(27*time.Second))
		w.reconfigure(func(s *Settings) { s.Policy.Settle = 0 })
		w.run(pod)
		w.shutDown(budget)
		assert.Equal(t, "app signal 10s, app exit 11s", w.story("leaving"))
	})
}

func TestAPodThatIsDeletedBehindTheFenceGetsItsHook(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(actors.OwnedBy("DaemonSet", actors.Pod("logs", 30, actors.Main("app", "1s").ExecHook("1s"))))
		w.run(plain("ReplicaSet", "slow", "10s"))
		r := w.begin(api.Command, budget)
		time.Sleep(time.Second)
		w.edit("logs", func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(30 * time.Second))) })
		<-r.Done()
		assert.Equal(t, "app hook 10s, app signal 11s, app exit 12s", w.story("logs"))
	})
}

func TestOnlyMovablePodsAreDeleted(t *testing.T) {
	emptyDir := func(medium corev1.StorageMedium) corev1.VolumeSource {
		return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}
	}
	for name, tt := range map[string]struct {
		pod     *corev1.Pod
		prepare func(*world)
		deleted bool
	}{
		"ReplicaSet with scratch space": {pod: mountedAt("/tmp", with(emptyDir(""), plain("ReplicaSet", "p", "0s"))), deleted: true},
		"ReplicaSet with an emptyDir":   {pod: mountedAt("/data", with(emptyDir(""), plain("ReplicaSet", "p", "0s")))},
		"ReplicaSet with a local disk":  {pod: with(claim("local"), plain("ReplicaSet", "p", "0s"))},
		"StatefulSet with memory":       {pod: with(emptyDir(corev1.StorageMediumMemory), plain("StatefulSet", "p", "0s")), deleted: true},
		"StatefulSet with an emptyDir":  {pod: with(emptyDir(""), plain("StatefulSet", "p", "0s"))},
		"StatefulSet with a local disk": {pod: with(claim("local"), plain("StatefulSet", "p", "0s"))},
		"StatefulSet with an ephemeral": {pod: with(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}, plain("StatefulSet", "p", "0s"))},
		"StatefulSet with a host path":  {pod: with(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/db"}}, plain("StatefulSet", "p", "0s"))},
		"DaemonSet":                     {pod: plain("DaemonSet", "p", "0s")},
		"an operator's":                 {pod: plain("Cluster", "p", "0s")},
		"no other node":                 {pod: plain("ReplicaSet", "p", "0s"), prepare: func(w *world) { w.decision.NoMove = graph.NoRoom }},
		"release never":                 {pod: plain("ReplicaSet", "p", "0s"), prepare: func(w *world) { w.reconfigure(func(s *Settings) { s.Release = false }) }},
		"all in one":                    {pod: plain("ReplicaSet", "p", "0s"), prepare: func(w *world) { w.allInOne = true }},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.run(tt.pod)
				if tt.prepare != nil {
					tt.prepare(w)
				}
				w.shutDown(budget)
				assert.Equal(t, tt.deleted, slices.Contains(w.take(), "delete p"))
			})
		})
	}
}

func TestAnInterruptedJobNeverCountsAsSucceeded(t *testing.T) {
	for name, apiErr := range map[string]error{"API up": nil, "API down": kube.ErrUnreachable} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.run(plain("Job", "interrupted", "1s"))
				w.run(actors.OwnedBy("Job", actors.Pod("straggler", 600, actors.Main("app", "500s"))))
				finished := actors.OwnedBy("Job", actors.Pod("finished", 30, actors.Sidecar("proxy", "1s"), actors.Main("app", "1s")))
				finished.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "proxy", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
				w.run(finished)
				w.fault("fail", apiErr)
				w.shutDown(budget)

				calls := w.take()
				assert.Subset(t, calls, []string{"fail interrupted", "fail straggler"})
				assert.NotContains(t, calls, "fail finished")
				sandboxes, err := w.host.Containers.Runtime.Sandboxes(t.Context())
				require.NoError(t, err)
				assert.Equal(t, apiErr != nil, len(sandboxes[0].Containers) == 0, "the record goes only without the API server")
				assert.Equal(t, "app signal 0s", w.story("straggler"), "removing its record would kill it")
			})
		})
	}
}

func TestNoInterruptedPodCountsAsSucceeded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		restarting := func(policy corev1.RestartPolicy, pod *corev1.Pod) {
			pod.Spec.RestartPolicy = policy
			w.run(pod)
		}
		restarting(corev1.RestartPolicyNever, plain("Workflow", "step", "1s"))
		restarting(corev1.RestartPolicyOnFailure, plain("TaskRun", "retried", "1s"))
		restarting(corev1.RestartPolicyOnFailure, with(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, plain("Job", "checkpointed", "1s")))
		w.shutDown(budget)
		failed := slices.DeleteFunc(w.take(), func(call string) bool { return !strings.HasPrefix(call, "fail ") })
		assert.Equal(t, []string{"fail step"}, failed, "the kubelet runs the others again, and the promises check that none succeeded")
	})
}

func TestAJobIsGuardedBeforeItsSidecarsHaveEnded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(actors.OwnedBy("Job", actors.Pod("job", 30, actors.Sidecar("proxy", "20s"), actors.Main("app", "2s"))))
		r := w.begin(api.Command, budget)
		time.Sleep(time.Second)
		assert.NotContains(t, w.take(), "fail job", "its replacement would run beside it")
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"fail job"}, w.take())
		<-r.Done()
		assert.NotContains(t, w.take(), "fail job")
	})
}

func TestAllInOneWithdrawsBeforeTheFence(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(web())
		w.allInOne = true
		w.shutDown(budget)
		assert.Equal(t, []string{"cordon", "not-ready web", "unlisted", "pause", "receipt web"}, w.take())
		assert.Contains(t, w.story("web"), "app hook 2s")
	})
}
