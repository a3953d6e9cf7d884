package turns

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/standin"
)

// waited is how long after the world's start a node's pods began to stop.
func (w *world) waited(node string) time.Duration { return w.machine(node).fencedAt.Sub(w.t0) }

func (w *world) verifyNothingIsLeft() {
	for _, m := range w.machines {
		assert.False(w.t, hasMarks(m.node) || m.node.Spec.Unschedulable, m.node.Name)
		assert.False(w.t, w.stage(m.node.Name).HoldsTurn(), m.node.Name)
	}
	for _, l := range w.workloads {
		if l.runs > 0 {
			continue
		}
		assert.Len(w.t, l.pods, l.replicas, l.name)
		assert.Equal(w.t, l.replicas, l.ready(), l.name)
	}
}

func TestANodeGoesThroughTheStages(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.deploy(&workload{name: "web"}, "n1")
		w.deploy(&workload{name: "db", pinned: true}, "n1", "n2")
		w.ask(plainReboot, "n1")
		var story []string
		var last api.Stage
		w.run(5*time.Minute, func() {
			if node := w.machine("n1").node; w.stage("n1") != last {
				last = w.stage("n1")
				story = append(story, fmt.Sprintf("%s %s, tainted: %t", time.Since(w.t0)-tick, last, len(node.Spec.Taints) > 0))
			}
		})
		assert.Equal(t, []string{
			"0s Preparing, tainted: true", "8s Stopping, tainted: true", "11.5s Booting, tainted: false", "2m41.5s Recovering, tainted: false", "2m48.5s Idle, tainted: false",
		}, story)
		assert.Empty(t, w.harm)
		w.verifyNothingIsLeft()
	})
}

func TestNodesGoSideBySideExactlyWhereTheWorkloadsAllowIt(t *testing.T) {
	for name, tt := range map[string]struct {
		loads    []*workload
		on       [][]string
		together int
	}{
		"nothing in common":            {[]*workload{{name: "a"}, {name: "b"}}, [][]string{{"n1"}, {"n2"}}, 2},
		"two replicas that can move":   {[]*workload{{name: "a"}}, [][]string{{"n1", "n2"}}, 2},
		"a quorum under a budget":      {[]*workload{{name: "a", pinned: true, budgeted: true, needs: 2}}, [][]string{{"n1", "n2", "n3"}}, 1},
		"a budget with room for both":  {[]*workload{{name: "a", pinned: true, budgeted: true}}, [][]string{{"n1", "n2", "n3"}}, 2},
		"a quorum without a budget":    {[]*workload{{name: "a", pinned: true, needs: 2}}, [][]string{{"n1", "n2", "n3"}}, 1},
		"room for only one":            {[]*workload{{name: "a", cpu: "5"}, {name: "b", cpu: "5"}}, [][]string{{"n1"}, {"n2"}}, 1},
		"one replica under its budget": {[]*workload{{name: "a", budgeted: true}, {name: "b", budgeted: true}}, [][]string{{"n1"}, {"n2"}}, 2},
	} {
		for _, request := range []resource.Request{plainReboot, safeReboot} {
			t.Run(name+" "+string(request.Cause), func(t *testing.T) {
				inWorld(t, 3, func(t *testing.T, w *world) {
					for i, l := range tt.loads {
						w.deploy(new(*l), tt.on[i]...)
					}
					w.ask(request, "n1", "n2")
					w.run(7*time.Minute, nil)
					assert.Empty(t, w.harm)
					assert.Equal(t, []int{tt.together, 1, 1}, []int{w.mostOut, w.machine("n1").boots, w.machine("n2").boots})
					w.verifyNothingIsLeft()
				})
			})
		}
	}
}

func TestNobodyWaitsForWhatWaitingCannotSave(t *testing.T) {
	quorum := func(w *world) {
		w.deploy(&workload{name: "db", pinned: true, budgeted: true, needs: 2}, "n1", "n2", "n3")
	}
	for name, tt := range map[string]struct {
		prepare func(*world)
		most    time.Duration
	}{
		"all nodes power off": {func(w *world) { quorum(w); w.server = "n3"; w.ask(powerOff, "n2", "n3") }, 0},
		"a member has powered off": {func(w *world) {
			quorum(w)
			w.ask(powerOff, "n2")
			w.run(tick, nil)
		}, 8 * time.Second},
		"a control plane that takes no pods": {func(w *world) {
			for _, name := range []string{"n2", "n3"} {
				w.machine(name).node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
			}
		}, 0},
		"the other nodes are full": {func(w *world) {
			w.deploy(&workload{name: "big", cpu: "8"}, "n2", "n3")
		}, 0},
		"a replacement cannot pull": {func(w *world) { w.workloads[0].broken = true }, stuckTime + settleTime + time.Second},
		"the Deployment is scaled to zero": {func(w *world) {
			w.workloads[0].shape = func(*corev1.Pod) { w.workloads[0].replicas = 0 } // as its replacement is made
		}, 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(t *testing.T, w *world) {
				w.deploy(&workload{name: "web", cpu: "1"}, "n1")
				tt.prepare(w)
				w.ask(powerOff, "n1")
				w.run(time.Minute, nil)
				for _, m := range w.machines {
					if m.request.ID != "" {
						assert.LessOrEqual(t, w.waited(m.node.Name), tt.most+tick)
						assert.Equal(t, off, m.phase)
					}
				}
			})
		})
	}
}

func TestAShutdownThatIsCalledOffHasInterruptedNobodyAndLeavesNothing(t *testing.T) {
	for why, trouble := range map[string]func(*world){
		"is in ImagePullBackOff":    func(w *world) { w.workloads[0].broken = true },
		"until the node is back":    func(w *world) { w.deploy(&workload{name: "db", pinned: true}, "n1") },
		"has neither gone ahead":    func(w *world) { w.machine("n1").dead = true },
		"cluster's only API server": func(w *world) { w.server = "n1" },
	} {
		t.Run(why, func(t *testing.T) {
			inWorld(t, 2, func(t *testing.T, w *world) {
				original := w.deploy(&workload{name: "web"}, "n1").pods[0]
				trouble(w)
				w.ask(safeReboot, "n1")
				w.run(16*time.Minute, nil)
				assert.Contains(t, w.machine("n1").calledOff+w.records["n1"].Status.Message, why)
				assert.Empty(t, w.harm)
				assert.Equal(t, []*corev1.Pod{original}, w.workloads[0].pods)
				assert.False(t, podspec.IsSurged(original))
				w.verifyNothingIsLeft()
			})
		})
	}
}

func TestAcceptingAnOutageStillTakesTurns(t *testing.T) {
	for _, budgeted := range []bool{false, true} {
		inWorld(t, 3, func(t *testing.T, w *world) {
			w.deploy(&workload{name: "db", pinned: true, budgeted: budgeted, needs: 2}, three...)
			request := safeReboot
			request.Accept = "service-outage,disruption-budget-exhausted"
			w.ask(request, "n1", "n2")
			w.run(7*time.Minute, nil)
			assert.Empty(t, w.harm)
			assert.Equal(t, 1, w.machine("n2").boots)
		})
	}
}

// After an outage of the API server, the controller manager may mark the pods of a healthy node as not ready.
func TestAPodThatOnlyLooksUnreadyStillCounts(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		member := w.deploy(&workload{name: "db", pinned: true, budgeted: true, needs: 2}, three...).pods[1]
		w.ask(plainReboot, "n1", "n2")
		w.run(10*time.Second, nil)
		stale := kube.Conditions(kube.Condition{Type: corev1.PodReady}, kube.Condition{Type: corev1.ContainersReady, Holds: true})
		w.run(2*time.Minute, func() { member.Status.Conditions = stale })
		assert.Equal(t, api.StageWaiting, w.stage("n2"))
		w.run(5*time.Minute, nil)
		assert.Equal(t, []int{1, 1}, []int{w.mostOut, w.machine("n2").boots})
	})
}

func TestAStuckReplacementDoesNotHoldUpTheQueue(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.limit = intstr.FromInt32(1)
		w.deploy(&workload{name: "web"}, "n1").broken = true
		w.ask(safeReboot, "n1", "n2")
		w.run(10*time.Minute, nil)
		assert.Contains(t, w.machine("n1").calledOff, "ImagePullBackOff")
		assert.Equal(t, 1, w.machine("n2").boots)
	})
}

func TestAutoscalersLeaveARebootingNodeAlone(t *testing.T) {
	const disabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.machine("n1").node.Annotations[disabled] = "true"
		before := w.machine("n1").node.DeepCopy()
		w.ask(plainReboot, "n1")
		w.ask(powerOff, "n2")
		w.run(time.Minute, nil)
		assert.Equal(t, "true", w.machine("n1").node.Annotations[podspec.DoNotDisrupt])
		assert.Equal(t, "true", w.machine("n1").node.Labels["remediation.medik8s.io/exclude-from-remediation"])
		assert.NotContains(t, w.machine("n2").node.Annotations, podspec.DoNotDisrupt, "it stays off")
		w.run(3*time.Minute, nil)
		assert.Equal(t, before.ObjectMeta, w.machine("n1").node.ObjectMeta, "only the user's own mark is left")
	})
}

func TestAReplacementWaitsForAnAutoscaler(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.autoscaled = true
		w.deploy(&workload{name: "web"}, "n1")
		w.ask(plainReboot, "n1")
		w.run(90*time.Second, nil)
		w.machines = append(w.machines, &machine{node: new(standin.Cluster).Node("n2", "a")})
		w.run(4*time.Minute, nil)
		assert.Empty(t, w.harm)
		assert.Equal(t, 1, w.machine("n1").boots)
	})
}

func TestANodeThatDoesNotComeBackCountsAgainstTheLimit(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.limit, w.machine("n1").staysOff = intstr.FromString("10%"), true
		w.ask(safeReboot, "n1", "n2")
		w.run(40*time.Minute, nil)
		assert.Equal(t, api.StageDown, w.stage("n1"))
		assert.Contains(t, w.machine("n2").calledOff, "Node n1 is out")
		assert.Equal(t, 1, w.mostOut)
	})
}

func TestAPlainRebootIsPreparedEvenIfItsTurnNeverComes(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.deploy(&workload{name: "db", pinned: true, budgeted: true, needs: 2}, "n1", "n2", "n3")
		w.deploy(&workload{name: "web"}, "n2")
		w.machine("n1").staysOff = true
		w.ask(plainReboot, "n1", "n2")
		w.run(6*time.Minute, nil)
		assert.Equal(t, 5*time.Minute, w.waited("n2"))
		assert.Equal(t, map[string]bool{"db": true}, w.harm)
	})
}

func TestANodeThatCannotEvictBehindTheFenceIsDrainedFirst(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.deploy(&workload{name: "web"}, "n1")
		w.machine("n1").node.Annotations[api.SettingsAnnotation] = `{"release": "early"}`
		w.ask(plainReboot, "n1")
		drained := false
		w.run(time.Minute, func() {
			if node := w.machine("n1").node; w.stage("n1") == api.StageDraining {
				drained = node.Spec.Unschedulable && len(node.Spec.Taints) == 0
			} else if w.stage("n1") == api.StageStopping {
				assert.Empty(t, snapshot{w}.PodsOn("n1"))
			}
		})
		assert.True(t, drained, "a cordon replaces the taint")
		assert.Empty(t, w.harm)
	})
}

// Every node reboots, the one with the only API server too. The controller dies and its
// writes fail at random, and so in every stage.
func TestTurnsOutliveTheirController(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, 4, func(t *testing.T, w *world) {
				dice := rand.New(rand.NewPCG(seed, 0))
				node := func() string { return fmt.Sprint("n", 1+dice.IntN(4)) }
				w.server, w.bootTime = "n1", time.Duration(5+dice.IntN(40))*time.Second
				w.deploy(&workload{name: "db", pinned: true, budgeted: dice.IntN(2) == 0, needs: 2}, "n2", "n3", "n4")
				w.deploy(&workload{name: "one", cpu: "2", budgeted: dice.IntN(2) == 0}, node())
				w.deploy(&workload{name: "two", cpu: "2"}, node(), node())
				w.fails = func() (bool, bool) { return dice.IntN(8) == 0, dice.IntN(2) == 0 }
				askAt := map[string]time.Duration{}
				for _, m := range w.machines {
					askAt[m.node.Name] = time.Duration(dice.IntN(1+int(seed%3)*20)) * tick
				}
				w.run(6*time.Minute, func() {
					for name, at := range askAt {
						if time.Since(w.t0) == at {
							w.ask(plainReboot, name)
						}
					}
					if dice.IntN(4) == 0 {
						w.restart()
					}
				})
				assert.Empty(t, w.harm)
				for _, m := range w.machines {
					assert.Equal(t, 1, m.boots)
					assert.Less(t, w.waited(m.node.Name), 4*time.Minute, "it had its turn")
				}
				w.verifyNothingIsLeft()
			})
		})
	}
}
