package turns_test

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
	"github.com/winddown-dev/winddown/internal/controller/turns"
	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/test/standin"
)

// waited is how long after the world's start a node's pods began to stop.
func (w *world) waited(node string) time.Duration { return w.Machine(node).FencedAt.Sub(w.t0) }

func (w *world) verifyNothingIsLeft() {
	for _, m := range w.Machines {
		assert.False(w.t, turns.HasMarks(m.Node) || m.Node.Spec.Unschedulable, m.Node.Name)
		assert.False(w.t, w.Stage(m.Node.Name).HoldsTurn(), m.Node.Name)
	}
	for _, l := range w.Workloads {
		if l.Runs > 0 {
			continue
		}
		assert.Len(w.t, l.Pods, l.Replicas, l.Name)
		assert.Equal(w.t, l.Replicas, l.Ready(), l.Name)
	}
}

func TestANodeGoesThroughTheStages(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.Deploy(&fakecluster.Workload{Name: "web"}, "n1")
		w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true}, "n1", "n2")
		w.Ask(fakecluster.PlainReboot, "n1")
		var story []string
		var last api.Stage
		w.run(5*time.Minute, func() {
			if node := w.Machine("n1").Node; w.Stage("n1") != last {
				last = w.Stage("n1")
				story = append(story, fmt.Sprintf("%s %s, tainted: %t", time.Since(w.t0)-fakecluster.Tick, last, len(node.Spec.Taints) > 0))
			}
		})
		assert.Equal(t, []string{
			"0s Preparing, tainted: true", "8s Stopping, tainted: true", "11.5s Booting, tainted: false", "2m41.5s Recovering, tainted: false", "2m48.5s Idle, tainted: false",
		}, story)
		assert.Empty(t, w.Harm)
		w.verifyNothingIsLeft()
	})
}

func TestNodesGoSideBySideExactlyWhereTheWorkloadsAllowIt(t *testing.T) {
	for name, tt := range map[string]struct {
		loads    []*fakecluster.Workload
		on       [][]string
		together int
	}{
		"nothing in common":            {[]*fakecluster.Workload{{Name: "a"}, {Name: "b"}}, [][]string{{"n1"}, {"n2"}}, 2},
		"two replicas that can move":   {[]*fakecluster.Workload{{Name: "a"}}, [][]string{{"n1", "n2"}}, 2},
		"a quorum under a budget":      {[]*fakecluster.Workload{{Name: "a", Pinned: true, Budgeted: true, Needs: 2}}, [][]string{{"n1", "n2", "n3"}}, 1},
		"a budget with room for both":  {[]*fakecluster.Workload{{Name: "a", Pinned: true, Budgeted: true}}, [][]string{{"n1", "n2", "n3"}}, 2},
		"a quorum without a budget":    {[]*fakecluster.Workload{{Name: "a", Pinned: true, Needs: 2}}, [][]string{{"n1", "n2", "n3"}}, 1},
		"room for only one":            {[]*fakecluster.Workload{{Name: "a", CPU: "5"}, {Name: "b", CPU: "5"}}, [][]string{{"n1"}, {"n2"}}, 1},
		"one replica under its budget": {[]*fakecluster.Workload{{Name: "a", Budgeted: true}, {Name: "b", Budgeted: true}}, [][]string{{"n1"}, {"n2"}}, 2},
	} {
		for _, request := range []resource.Request{fakecluster.PlainReboot, fakecluster.SafeReboot} {
			t.Run(name+" "+string(request.Cause), func(t *testing.T) {
				inWorld(t, 3, func(t *testing.T, w *world) {
					for i, l := range tt.loads {
						w.Deploy(new(*l), tt.on[i]...)
					}
					w.Ask(request, "n1", "n2")
					w.run(7*time.Minute, nil)
					assert.Empty(t, w.Harm)
					assert.Equal(t, []int{tt.together, 1, 1}, []int{w.MostOut, w.Machine("n1").Boots, w.Machine("n2").Boots})
					w.verifyNothingIsLeft()
				})
			})
		}
	}
}

func TestNobodyWaitsForWhatWaitingCannotSave(t *testing.T) {
	quorum := func(w *world) {
		w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true, Budgeted: true, Needs: 2}, "n1", "n2", "n3")
	}
	for name, tt := range map[string]struct {
		prepare func(*world)
		most    time.Duration
	}{
		"all nodes power off": {func(w *world) { quorum(w); w.Server = "n3"; w.Ask(fakecluster.PowerOff, "n2", "n3") }, 0},
		"a member has powered off": {func(w *world) {
			quorum(w)
			w.Ask(fakecluster.PowerOff, "n2")
			w.run(fakecluster.Tick, nil)
		}, 8 * time.Second},
		"a control plane that takes no pods": {func(w *world) {
			for _, name := range []string{"n2", "n3"} {
				w.Machine(name).Node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
			}
		}, 0},
		"the other nodes are full": {func(w *world) {
			w.Deploy(&fakecluster.Workload{Name: "big", CPU: "8"}, "n2", "n3")
		}, 0},
		"a replacement cannot pull": {func(w *world) { w.Workloads[0].Broken = true }, turns.StuckTime + turns.SettleTime + time.Second},
		"the Deployment is scaled to zero": {func(w *world) {
			w.Workloads[0].Shape = func(*corev1.Pod) { w.Workloads[0].Replicas = 0 } // as its replacement is made
		}, 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(t *testing.T, w *world) {
				w.Deploy(&fakecluster.Workload{Name: "web", CPU: "1"}, "n1")
				tt.prepare(w)
				w.Ask(fakecluster.PowerOff, "n1")
				w.run(time.Minute, nil)
				for _, m := range w.Machines {
					if m.Request.ID != "" {
						assert.LessOrEqual(t, w.waited(m.Node.Name), tt.most+fakecluster.Tick)
						assert.Equal(t, fakecluster.Off, m.Phase)
					}
				}
			})
		})
	}
}

func TestAShutdownThatIsCalledOffHasInterruptedNobodyAndLeavesNothing(t *testing.T) {
	for why, trouble := range map[string]func(*world){
		"is in ImagePullBackOff":    func(w *world) { w.Workloads[0].Broken = true },
		"until the node is back":    func(w *world) { w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true}, "n1") },
		"has neither gone ahead":    func(w *world) { w.Machine("n1").Dead = true },
		"cluster's only API server": func(w *world) { w.Server = "n1" },
	} {
		t.Run(why, func(t *testing.T) {
			inWorld(t, 2, func(t *testing.T, w *world) {
				original := w.Deploy(&fakecluster.Workload{Name: "web"}, "n1").Pods[0]
				trouble(w)
				w.Ask(fakecluster.SafeReboot, "n1")
				w.run(16*time.Minute, nil)
				assert.Contains(t, w.Machine("n1").CalledOff+w.Records["n1"].Status.Message, why)
				assert.Empty(t, w.Harm)
				assert.Equal(t, []*corev1.Pod{original}, w.Workloads[0].Pods)
				assert.False(t, podspec.IsSurged(original))
				w.verifyNothingIsLeft()
			})
		})
	}
}

func TestAcceptingAnOutageStillTakesTurns(t *testing.T) {
	for _, budgeted := range []bool{false, true} {
		inWorld(t, 3, func(t *testing.T, w *world) {
			w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true, Budgeted: budgeted, Needs: 2}, three...)
			request := fakecluster.SafeReboot
			request.Accept = "service-outage,disruption-budget-exhausted"
			w.Ask(request, "n1", "n2")
			w.run(7*time.Minute, nil)
			assert.Empty(t, w.Harm)
			assert.Equal(t, 1, w.Machine("n2").Boots)
		})
	}
}

// After an outage of the API server, the controller manager may mark the pods of a healthy node as not ready.
func TestAPodThatOnlyLooksUnreadyStillCounts(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		member := w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true, Budgeted: true, Needs: 2}, three...).Pods[1]
		w.Ask(fakecluster.PlainReboot, "n1", "n2")
		w.run(10*time.Second, nil)
		stale := kube.Conditions(kube.Condition{Type: corev1.PodReady}, kube.Condition{Type: corev1.ContainersReady, Holds: true})
		w.run(2*time.Minute, func() { member.Status.Conditions = stale })
		assert.Equal(t, api.StageWaiting, w.Stage("n2"))
		w.run(5*time.Minute, nil)
		assert.Equal(t, []int{1, 1}, []int{w.MostOut, w.Machine("n2").Boots})
	})
}

func TestAStuckReplacementDoesNotHoldUpTheQueue(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.Limit = intstr.FromInt32(1)
		w.Deploy(&fakecluster.Workload{Name: "web"}, "n1").Broken = true
		w.Ask(fakecluster.SafeReboot, "n1", "n2")
		w.run(10*time.Minute, nil)
		assert.Contains(t, w.Machine("n1").CalledOff, "ImagePullBackOff")
		assert.Equal(t, 1, w.Machine("n2").Boots)
	})
}

func TestAutoscalersLeaveARebootingNodeAlone(t *testing.T) {
	const disabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.Machine("n1").Node.Annotations[disabled] = "true"
		before := w.Machine("n1").Node.DeepCopy()
		w.Ask(fakecluster.PlainReboot, "n1")
		w.Ask(fakecluster.PowerOff, "n2")
		w.run(time.Minute, nil)
		assert.Equal(t, "true", w.Machine("n1").Node.Annotations[podspec.DoNotDisrupt])
		assert.Equal(t, "true", w.Machine("n1").Node.Labels["remediation.medik8s.io/exclude-from-remediation"])
		assert.NotContains(t, w.Machine("n2").Node.Annotations, podspec.DoNotDisrupt, "it stays off")
		w.run(3*time.Minute, nil)
		assert.Equal(t, before.ObjectMeta, w.Machine("n1").Node.ObjectMeta, "only the user's own mark is left")
	})
}

func TestAReplacementWaitsForAnAutoscaler(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.Autoscaled = true
		w.Deploy(&fakecluster.Workload{Name: "web"}, "n1")
		w.Ask(fakecluster.PlainReboot, "n1")
		w.run(90*time.Second, nil)
		w.Machines = append(w.Machines, &fakecluster.Machine{Node: new(standin.Cluster).Node("n2", "a")})
		w.run(4*time.Minute, nil)
		assert.Empty(t, w.Harm)
		assert.Equal(t, 1, w.Machine("n1").Boots)
	})
}

func TestANodeThatDoesNotComeBackCountsAgainstTheLimit(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.Limit, w.Machine("n1").StaysOff = intstr.FromString("10%"), true
		w.Ask(fakecluster.SafeReboot, "n1", "n2")
		w.run(40*time.Minute, nil)
		assert.Equal(t, api.StageDown, w.Stage("n1"))
		assert.Contains(t, w.Machine("n2").CalledOff, "Node n1 is out")
		assert.Equal(t, 1, w.MostOut)
	})
}

func TestAPlainRebootIsPreparedEvenIfItsTurnNeverComes(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true, Budgeted: true, Needs: 2}, "n1", "n2", "n3")
		w.Deploy(&fakecluster.Workload{Name: "web"}, "n2")
		w.Machine("n1").StaysOff = true
		w.Ask(fakecluster.PlainReboot, "n1", "n2")
		w.run(6*time.Minute, nil)
		assert.Equal(t, 5*time.Minute, w.waited("n2"))
		assert.Equal(t, map[string]bool{"db": true}, w.Harm)
	})
}

func TestANodeThatCannotEvictBehindTheFenceIsDrainedFirst(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.Deploy(&fakecluster.Workload{Name: "web"}, "n1")
		w.Machine("n1").Node.Annotations[api.SettingsAnnotation] = `{"release": "early"}`
		w.Ask(fakecluster.PlainReboot, "n1")
		drained := false
		w.run(time.Minute, func() {
			if node := w.Machine("n1").Node; w.Stage("n1") == api.StageDraining {
				drained = node.Spec.Unschedulable && len(node.Spec.Taints) == 0
			} else if w.Stage("n1") == api.StageStopping {
				assert.Empty(t, w.PodsOn("n1"))
			}
		})
		assert.True(t, drained, "a cordon replaces the taint")
		assert.Empty(t, w.Harm)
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
				w.Server, w.BootTime = "n1", time.Duration(5+dice.IntN(40))*time.Second
				w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true, Budgeted: dice.IntN(2) == 0, Needs: 2}, "n2", "n3", "n4")
				w.Deploy(&fakecluster.Workload{Name: "one", CPU: "2", Budgeted: dice.IntN(2) == 0}, node())
				w.Deploy(&fakecluster.Workload{Name: "two", CPU: "2"}, node(), node())
				w.Fails = func() (bool, bool) { return dice.IntN(8) == 0, dice.IntN(2) == 0 }
				askAt := map[string]time.Duration{}
				for _, m := range w.Machines {
					askAt[m.Node.Name] = time.Duration(dice.IntN(1+int(seed%3)*20)) * fakecluster.Tick
				}
				w.run(6*time.Minute, func() {
					for name, at := range askAt {
						if time.Since(w.t0) == at {
							w.Ask(fakecluster.PlainReboot, name)
						}
					}
					if dice.IntN(4) == 0 {
						w.Restart()
					}
				})
				assert.Empty(t, w.Harm)
				for _, m := range w.Machines {
					assert.Equal(t, 1, m.Boots)
					assert.Less(t, w.waited(m.Node.Name), 4*time.Minute, "it had its turn")
				}
				w.verifyNothingIsLeft()
			})
		})
	}
}
