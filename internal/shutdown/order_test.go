package shutdown

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/test/actors"
)

// randomPod may be of any class, serve, use or provide a volume, and name others of p0 to p7.
func randomPod(d dice, i int) *corev1.Pod {
	app := actors.Main("app", pick(d, "0s", "1s", "3s", "8s", "never"))
	pod := actors.OwnedBy(pick(d, "ReplicaSet", "ReplicaSet", "DaemonSet"), actors.Pod(fmt.Sprint("p", i), pick[int64](d, 3, 10, 30), pick(d, app, app.SleepHook(2), app.Serving("tcp"))))
	switch d.IntN(6) {
	case 0:
		with(claim("remote"), pod)
	case 1:
		pod.Annotations[api.ClassAnnotation] = string(pick(d, graph.Storage, graph.Storage, graph.Critical))
	}
	for _, key := range []string{api.StopAfterAnnotation, api.StopBeforeAnnotation} {
		if d.oneIn(4) {
			pod.Annotations[key] = fmt.Sprintf("app in (p%d, p%d)", d.IntN(8), d.IntN(8))
		}
	}
	return pod
}

func TestThePlanAndTheRealShutdownAgree(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 1))}
			onPath(t, api.Direct, func(t *testing.T, w *world) {
				for i := range 2 + d.IntN(7) {
					w.run(randomPod(d, i))
				}
				// These budgets are no whole seconds, so that a deadline does not tie with an exit.
				budget := pick(d, 25137*time.Millisecond, 61137*time.Millisecond, ample)
				doc := w.finish(Trigger{Cause: api.Command, Budget: budget, Hard: d.oneIn(3)})
				for _, p := range doc.Pods {
					planned, log := p.Containers[0].Planned, actors.EmbeddedLog(&w.runtime, p.Name)
					if planned.SignalAt.Duration() < (graph.Policy{Budget: doc.Shutdown.BudgetSeconds.Duration()}).StopBudget() {
						assert.InDelta(t, planned.SignalAt.Duration(), log.At(t, "app", actors.Term).Sub(w.t0), float64(2*time.Millisecond), p.Name)
					} else {
						assert.Empty(t, log, p.Name)
					}
				}
			})
		})
	}
}

func TestAnnotationsOrderPodsAcrossWavesAndACycleIsReported(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		run := func(owner, name, key, selector string) {
			pod := plain(owner, name, "1s")
			pod.Annotations[key] = selector
			w.run(pod)
		}
		run("DaemonSet", "logs", api.StopBeforeAnnotation, "app=cache")
		run("ReplicaSet", "cache", api.StopAfterAnnotation, "app=nothing")
		run("ReplicaSet", "a", api.StopAfterAnnotation, "app=b")
		run("ReplicaSet", "b", api.StopAfterAnnotation, "app=a")
		run("ReplicaSet", "c", api.StopAfterAnnotation, "app=a")
		doc := w.shutDown(budget)
		for pod, at := range map[string]string{"a": "0s", "b": "0s", "c": "1s", "logs": "2s", "cache": "3s"} {
			assert.Contains(t, w.story(pod), "app signal "+at, pod)
		}
		require.Len(t, doc.Findings, 2)
		assert.Equal(t, "These pods would each wait for another: default/a, default/b.", doc.Findings[0].Message)
	})
}

func TestNoPodHoldsAnotherPastTheBudget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(actors.Pod("slow", 600, actors.Main("app", "500s")))
		second := plain("ReplicaSet", "second", "1s")
		second.Annotations[api.StopAfterAnnotation] = "app=slow"
		w.run(second)
		assert.Equal(t, api.Failed, result(w.shutDown(budget), "second", api.Order))
		assert.Equal(t, "app signal 1m25s, app exit 1m26s", w.story("second"))
	})
}

func TestStorageStopsTierByTierAfterACriticalClient(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		client, gateway := with(claim("remote"), plain("ReplicaSet", "client", "1s")), with(claim("remote"), plain("ReplicaSet", "gateway", "1s"))
		client.Spec.PriorityClassName, gateway.Annotations[api.ClassAnnotation] = "system-cluster-critical", "storage"
		w.run(osd())
		w.run(gateway)
		w.run(client)
		w.mounts["client"], w.mounts["gateway"] = true, true
		w.shutDown(budget)
		for pod, at := range map[string]string{"client": "0s", "gateway": "1s", "osd": "2s"} {
			assert.Contains(t, w.story(pod), "app signal "+at, pod)
		}
	})
}

func TestAStorageServerOutwaitsASlowServerThatKeepsItsDataOnIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		gateway := with(claim("remote"), actors.Pod("gateway", 100, actors.Main("app", "95s")))
		gateway.Annotations[api.ClassAnnotation] = "storage"
		w.run(osd())
		w.run(gateway)
		w.mounts["gateway"] = true
		w.shutDown(budget)
		assert.Contains(t, w.story("osd"), "app signal 1m35s")
	})
}
