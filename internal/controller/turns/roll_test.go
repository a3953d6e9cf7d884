package turns_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/controller/turns"
	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/roll"
)

func allNodes(limit int32) resource.RollSpec {
	return resource.RollSpec{AllNodes: true, MaxUnavailable: new(intstr.FromInt32(limit)), BootTimeout: "5m"}
}

func resume(r *resource.Roll) func(*resource.RollSpec) {
	return func(s *resource.RollSpec) { s.Paused, s.ResumedHalt = false, r.Status.Halts }
}

func (w *world) names() (names []string) {
	for _, m := range w.Machines {
		names = append(names, m.Node.Name)
	}
	return names
}

func (w *world) boots() (boots []int) {
	for _, m := range w.Machines {
		boots = append(boots, m.Boots)
	}
	return boots
}

// await runs until r is in one of the phases, and returns how long that took. each may be nil.
func (w *world) await(r *resource.Roll, each func(), phases ...resource.RollPhase) time.Duration {
	began := time.Now()
	for w.run(fakecluster.Tick, each); !slices.Contains(phases, r.Status.Phase); w.run(fakecluster.Tick, each) {
		require.Less(w.t, time.Since(began), 4*time.Hour, "%+v", r.Status)
	}
	return time.Since(began)
}

func stateOf(r *resource.Roll, node string) resource.RolledNode {
	return r.Status.Nodes[slices.IndexFunc(r.Status.Nodes, func(n resource.RolledNode) bool { return n.Name == node })]
}

// verifyOnlyCordoned checks that those nodes are, and that no node has any other mark.
func (w *world) verifyOnlyCordoned(names ...string) {
	for _, m := range w.Machines {
		failed := slices.Contains(names, m.Node.Name)
		assert.Equal(w.t, []bool{failed, failed}, []bool{m.Node.Spec.Unschedulable, m.Node.Annotations[api.HaltedAnnotation] != ""}, m.Node.Name)
		assert.False(w.t, turns.HasMarks(m.Node) || len(m.Node.Spec.Taints) > 0, m.Node.Name)
	}
}

func (w *world) forecast(spec resource.RollSpec) api.RollPlan {
	terms, err := roll.Parse(spec)
	require.NoError(w.t, err)
	plan, err := roll.Forecast(w.Snapshot(), w.Records, terms)
	require.NoError(w.t, err)
	return plan
}

func TestARollGoesSideBySideExactlyWhereThatIsSafe(t *testing.T) {
	for name, tt := range map[string]struct {
		prepare func(*world)
		rounds  [][]string
	}{
		"nothing in common": {func(*world) {}, [][]string{{"n1"}, {"n2", "n3", "n4"}, {"n5", "n6"}}},
		"a quorum begins early, and goes one by one": {func(w *world) {
			w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true, Budgeted: true, Needs: 2}, "n4", "n5", "n6")
		}, [][]string{{"n4"}, {"n5", "n1", "n2"}, {"n6", "n3"}}},
		"the control plane goes one by one, after a worker": {func(w *world) {
			for _, name := range three {
				w.Machine(name).Node.Labels["node-role.kubernetes.io/control-plane"] = ""
			}
		}, [][]string{{"n4"}, {"n1", "n5", "n6"}, {"n2"}, {"n3"}}},
		"the only API server goes alone": {func(w *world) {
			w.Server, w.Machine("n3").Node.Annotations[api.IgnoreAnnotation] = "n3", "service-outage"
		}, [][]string{{"n1"}, {"n2", "n4", "n5"}, {"n3"}, {"n6"}}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 6, func(t *testing.T, w *world) {
				w.Limit = intstr.FromInt32(1) // the roll's own limit counts
				tt.prepare(w)
				plan, r := w.forecast(allNodes(3)), w.Apply(allNodes(3))
				w.await(r, nil, resource.RollComplete)
				require.Len(t, plan.Rounds, len(tt.rounds))
				for i, round := range tt.rounds {
					assert.ElementsMatch(t, round, plan.Rounds[i])
					for _, node := range round {
						assert.Equal(t, i, int(w.waited(node)/w.BootTime), node)
					}
				}
				assert.Equal(t, "6 of 6 nodes rebooted.", r.Status.Message)
				assert.Empty(t, w.Harm)
				w.verifyOnlyCordoned()
			})
		})
	}
}

func TestAForecastGoesByEarlierBoots(t *testing.T) {
	inWorld(t, 4, func(t *testing.T, w *world) {
		w.BootTime, w.Machine("n2").BootTime = time.Minute, 4*time.Minute
		assert.Equal(t, []string{"No earlier reboot has shown a boot time, so each is guessed to be 3m0s."}, w.forecast(allNodes(1)).Guesses)
		w.Ask(fakecluster.PlainReboot, "n1", "n2", "n3")
		w.run(5*time.Minute, nil)
		w.Restart()
		plan := w.forecast(allNodes(1))
		assert.Equal(t, []string{"No earlier reboot has shown the boot time of 1 node(s), so it is guessed to be 1m2s, the median of the others."}, plan.Guesses)
		assert.InEpsilon(t, w.await(w.Apply(allNodes(1)), nil, resource.RollComplete).Seconds(), float64(plan.Seconds), 0.1)
	})
}

func TestReplacementsLandOnNodesThatAreDone(t *testing.T) {
	inWorld(t, 5, func(t *testing.T, w *world) {
		w.Spreads = true
		web := w.Deploy(&fakecluster.Workload{Name: "web", CPU: "1"}, w.names()...)
		w.await(w.Apply(allNodes(1)), nil, resource.RollComplete)
		assert.Equal(t, 5+6, web.Made, "only the first node's pod moves twice")
	})
}

func TestARollHaltsAtANodeThatDoesNotComeBack(t *testing.T) {
	for why, spoil := range map[string]func(*fakecluster.Machine, bool){
		"It has not come back within 5m0s.":                              func(m *fakecluster.Machine, is bool) { m.StaysOff = is },
		"It has not recovered within 5m0s. The kubelet has not reported": func(m *fakecluster.Machine, is bool) { m.LosesKubelet = is },
		"Pod default/logs-2 is not ready again.":                         func(m *fakecluster.Machine, is bool) { m.LosesNetwork = is },
	} {
		t.Run(why, func(t *testing.T) {
			inWorld(t, 4, func(t *testing.T, w *world) {
				w.Deploy(&fakecluster.Workload{Name: "logs", Daemon: true}, w.names()...)
				w.Deploy(&fakecluster.Workload{Name: "web"}, "n2", "n3")
				m, r := w.Machine("n2"), w.Apply(allNodes(1))
				spoil(m, true)
				w.await(r, func() {
					assert.False(t, m.IsBroken() && !m.Node.Spec.Unschedulable && !slices.ContainsFunc(m.Node.Spec.Taints, turns.IsTurnTaint), "it is never open to new pods")
				}, resource.RollHalted)
				w.run(20*time.Minute, nil)
				assert.Regexp(t, "^Node n2 has failed, and stays cordoned.*"+why+".*winddown roll resume", r.Status.Message)
				assert.Equal(t, []int{0, 0}, w.boots()[2:])
				w.verifyOnlyCordoned("n2")

				if spoil(m, false); m.Phase != fakecluster.Off {
					m.Boot(w.Cluster)
				}
				w.run(20*time.Minute, nil)
				assert.Equal(t, resource.RollHalted, r.Status.Phase, "only a person has it go on")
				w.verifyOnlyCordoned("n2")

				w.Edit(r, resume(r))
				w.await(r, nil, resource.RollComplete)
				assert.Equal(t, "4 of 4 nodes rebooted.", r.Status.Message)
				assert.Empty(t, w.Harm)
				w.verifyOnlyCordoned()
			})
		})
	}
}

// A node that has no pod of its own shows its broken network only when one moves there.
func TestARollHaltsAtANodeOnWhichReplacementsDoNotStart(t *testing.T) {
	for _, on := range [][]string{{"n2"}, {"n2", "n3"}} {
		inWorld(t, 4, func(t *testing.T, w *world) {
			w.Deploy(&fakecluster.Workload{Name: "web"}, on...)
			w.Machine("n1").LosesNetwork = true
			r := w.Apply(allNodes(1))
			w.await(r, nil, resource.RollHalted)
			w.run(20*time.Minute, nil)
			assert.Contains(t, r.Status.Message, "Node n1 has failed")
			assert.Equal(t, []int{1, len(on) - 1, 0, 0}, w.boots())
			assert.Empty(t, w.Harm)
			w.verifyOnlyCordoned("n1")
		})
	}
}

func TestARollHaltsAtANodeThatDiesBeforeItsPodsStop(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.Deploy(&fakecluster.Workload{Name: "web", Startup: time.Minute}, "n1")
		r := w.Apply(allNodes(1))
		w.run(30*time.Second, nil)
		w.Machine("n1").Dead, w.Machine("n1").Node.Status.Conditions[0].Status = true, corev1.ConditionUnknown
		w.await(r, nil, resource.RollHalted, resource.RollComplete)
		assert.Equal(t, []int{0, 0, 0}, w.boots())
	})
}

func TestARollHaltsAtANodeThatLacksItsDaemonSetsPod(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		logs, r := w.Deploy(&fakecluster.Workload{Name: "logs", Daemon: true}, "n1", "n2"), w.Apply(allNodes(1))
		w.run(time.Minute, nil)
		logs.Pods, logs.Replicas, w.ByNode = logs.Pods[1:], 1, nil
		w.await(r, nil, resource.RollHalted, resource.RollComplete)
		assert.Contains(t, r.Status.Message, "Pod of default/DaemonSet/logs is not ready again")
	})
}

func TestAnExtraReplicaThatDoesNotStartHaltsNoRoll(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		web, r := w.Deploy(&fakecluster.Workload{Name: "web"}, "n1", "n2"), w.Apply(resource.RollSpec{Nodes: []string{"n1"}})
		w.await(r, func() {
			if web.Made == 3 && web.Replicas == 2 {
				web.Replicas, web.CPU = 3, "100"
			}
		}, resource.RollHalted, resource.RollComplete)
		assert.Equal(t, "1 of 1 nodes rebooted.", r.Status.Message)
	})
}

func TestANodeThatFailsWhileItsRollIsCancelledIsCordonedHoweverLongThatTakes(t *testing.T) {
	inWorld(t, 2, func(_ *testing.T, w *world) {
		w.Machine("n1").LosesKubelet = true
		r := w.Apply(allNodes(1))
		w.run(time.Minute, nil)
		w.Edit(r, func(s *resource.RollSpec) { s.Cancelled = true })
		failures := 0
		w.Fails = func() (bool, bool) {
			if r.Status.Phase == resource.RollHalted {
				failures++
			}
			return failures > 0 && failures < 2, false
		}
		w.await(r, nil, resource.RollCancelled)
		w.run(time.Minute, nil)
		w.verifyOnlyCordoned("n1")
	})
}

func TestANodeWhoseAgentRestartsStillAsksForItsReboot(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		sign := string(kube.Encode(nodespec.Agent{Until: time.Now().AddDate(1, 0, 0), RebootRequired: true}))
		w.Machine("n1").Node.Annotations[api.AgentAnnotation], w.Machine("n2").Node.Annotations[api.AgentAnnotation] = sign, sign
		r := w.Apply(resource.RollSpec{AllNodes: true, IfRequired: true})
		w.run(time.Minute, nil)
		delete(w.Machine("n2").Node.Annotations, api.AgentAnnotation)
		w.run(time.Second, nil)
		w.Machine("n2").Node.Annotations[api.AgentAnnotation] = sign
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, []int{1, 1}, w.boots())
	})
}

func TestANodeWhoseNodeShutdownIsDeletedIsNotRebootedAgain(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		r := w.Apply(allNodes(1))
		w.await(r, func() {
			if w.Stage("n1") == api.StageRecovering && w.Machine("n1").Boots == 1 {
				clear(w.Records)
				w.Restart()
			}
		}, resource.RollHalted, resource.RollComplete)
		assert.Equal(t, []int{1}, w.boots())
	})
}

func TestALostNodeCountsAgainstTheLimitUntilItIsDeleted(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.Machine("n1").StaysOff = true
		r := w.Apply(allNodes(1))
		w.await(r, nil, resource.RollHalted)
		w.Edit(r, resume(r))
		w.run(10*time.Minute, nil)
		assert.Equal(t, "Node n2 waits. Node n1 is out, and --max-unavailable allows 1 at a time.", r.Status.Message)
		assert.Equal(t, "node-down", w.forecast(allNodes(1)).Skipped[1].Findings[0].ID)
		w.Machines = w.Machines[1:]
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, "2 of 3 nodes rebooted, 1 failed.", r.Status.Message)
	})
}

func TestARollPassesOverWhatItCannotRebootSafely(t *testing.T) {
	inWorld(t, 6, func(t *testing.T, w *world) {
		w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true}, "n1")
		delete(w.Machine("n2").Node.Annotations, api.AgentAnnotation)
		w.Machine("n3").Node.Status.Conditions[0].Status = corev1.ConditionUnknown
		w.Machine("n4").Dead, w.Machine("n5").Harm = true, []api.HarmID{api.HarmKilled, "made up"}
		w.Machine("n6").Node.Spec.Unschedulable = true
		plan, r := w.forecast(allNodes(2)), w.Apply(allNodes(2))
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, "2 of 6 nodes rebooted, 1 with harm, 4 passed over.", r.Status.Message)
		require.Len(t, plan.Skipped, 3)
		for _, s := range plan.Skipped {
			id := map[string]string{"n1": "service-outage", "n2": "not-enforcing", "n3": "node-down"}[s.Name]
			assert.Equal(t, []string{id, id}, append(stateOf(r, s.Name).Findings, s.Findings[0].ID))
		}
		assert.Contains(t, stateOf(r, "n4").Message, "did not take the order")
		assert.Equal(t, []api.HarmID{api.HarmKilled}, stateOf(r, "n5").Harm)
		assert.True(t, w.Machine("n6").Node.Spec.Unschedulable, "someone else's cordon stays")
		assert.Empty(t, w.Harm)

		w.await(w.Apply(resource.RollSpec{Nodes: []string{"n1"}, Accept: []string{"service-outage"}}), nil, resource.RollComplete)
		assert.Equal(t, []int{1, 0, 0, 0, 1, 1}, w.boots())
	})
}

func TestAPauseCallsOffWhatHasInterruptedNobody(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		original := w.Deploy(&fakecluster.Workload{Name: "web", Startup: time.Minute}, "n1").Pods[0]
		r := w.Apply(allNodes(1))
		w.run(30*time.Second, nil)
		require.Equal(t, api.StagePreparing, stateOf(r, "n1").Stage)
		w.Edit(r, func(s *resource.RollSpec) { s.Paused = true })
		second := w.Apply(allNodes(1))
		w.run(20*time.Minute, nil)
		assert.Equal(t, []*corev1.Pod{original}, w.Workloads[0].Pods)
		assert.Equal(t, resource.RollQueued, second.Status.Phase)
		w.verifyOnlyCordoned()

		w.Edit(r, resume(r))
		w.run(2*time.Minute, nil)
		w.Edit(r, func(s *resource.RollSpec) { s.Cancelled = true })
		w.run(time.Second, nil)
		assert.Equal(t, resource.RollCancelling, r.Status.Phase)
		w.await(r, nil, resource.RollCancelled)
		assert.Equal(t, "1 of 3 nodes rebooted.", r.Status.Message)

		w.await(second, nil, resource.RollComplete)
		assert.Equal(t, []int{2, 1, 1}, w.boots())
		assert.Equal(t, 1, w.MostOut)
	})
}

func TestADeletedRollLeavesNothing(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.Apply(allNodes(1))
		w.run(time.Minute, nil)
		w.Rolls = nil
		w.Restart()
		w.run(20*time.Minute, nil)
		assert.Equal(t, []int{1, 0, 0}, w.boots())
		w.verifyOnlyCordoned()
	})
}

func TestAnInvalidRollChangesNothingUntilItIsMended(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		r := w.Apply(resource.RollSpec{Selector: "pool=web"})
		w.run(time.Minute, nil)
		w.Machine("n1").Node.Labels["pool"] = "web"
		w.run(time.Minute, nil)
		assert.Contains(t, r.Status.Message, "no node of the cluster matches")
		assert.Empty(t, w.Records)
		w.Edit(r, func(s *resource.RollSpec) { s.Selector = "pool" })
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, []int{1, 0}, w.boots())
	})
}

// The world begins on a Saturday at 01:00 in Berlin. No reboot clears a sentinel here.
func TestARepeatingRollTakesTheNodesThatAskOnceInEachWindow(t *testing.T) {
	inWorld(t, 4, func(t *testing.T, w *world) {
		ask := func(node string) {
			w.Machine(node).Node.Annotations[api.AgentAnnotation] = string(kube.Encode(nodespec.Agent{Until: time.Now().AddDate(1, 0, 0), RebootRequired: true}))
		}
		at := func(sinceStart time.Duration) {
			time.Sleep(time.Until(w.t0.Add(sinceStart)))
			w.run(20*time.Minute, nil)
		}
		spec := allNodes(1)
		spec.IfRequired, spec.Repeat, spec.Window = true, true, &resource.Window{Days: "Sat", Start: "02:00", End: "03:00", TimeZone: "Europe/Berlin"}
		r := w.Apply(spec)
		ask("n1")
		at(0)
		assert.Equal(t, "Its window opens on Saturday, 1 January, at 02:00 CET.", r.Status.Message)
		assert.Equal(t, []int{0, 0, 0, 0}, w.boots())
		at(time.Hour)
		assert.Equal(t, []int{1, 0, 0, 0}, w.boots())

		ask("n2")
		ask("n3")
		at(2*time.Hour - time.Minute)
		assert.Equal(t, []int{1, 1, 0, 0}, w.boots(), "the window closed before the third")
		w.verifyOnlyCordoned()
		w.await(w.Apply(resource.RollSpec{Nodes: []string{"n4"}}), nil, resource.RollComplete)
		const week = 7 * 24 * time.Hour
		at(week + time.Hour)
		assert.Equal(t, []int{1, 1, 1, 1}, w.boots())
		at(2*week + time.Hour)
		assert.Equal(t, []int{2, 2, 2, 1}, w.boots())
	})
}

func TestANodeCannotOrderAReboot(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		request := fakecluster.SafeReboot
		request.Order = "made up"
		w.Ask(request, "n1")
		w.run(time.Minute, nil)
		assert.Contains(t, w.Machine("n1").CalledOff, "taken the order back")
		assert.Nil(t, w.Records["n2"])
	})
}

// This is the promise that a roll never takes down more nodes than its limit, and halts at the
// first that does not come back. The controller crashes, the API server is away or fails, and
// somebody pauses the roll, all at random.
func TestARollKeepsItsLimitAndHalts(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 0))
			inWorld(t, 5+dice.IntN(4), func(t *testing.T, w *world) {
				node := func() string { return w.names()[dice.IntN(len(w.Machines))] }
				w.Deploy(&fakecluster.Workload{Name: "logs", Daemon: true}, w.names()...)
				w.Deploy(&fakecluster.Workload{Name: "db", Pinned: true, Budgeted: dice.IntN(2) == 0, Needs: 2}, "n2", "n3", "n4")
				w.Deploy(&fakecluster.Workload{Name: "one", CPU: "2", Budgeted: dice.IntN(2) == 0}, node())
				w.Deploy(&fakecluster.Workload{Name: "two", CPU: "2"}, node(), node())
				isDoomed := func(m *fakecluster.Machine) bool { return m.StaysOff || m.LosesKubelet || m.LosesNetwork }
				for _, m := range w.Machines {
					fate := dice.IntN(30)
					m.BootTime, m.StaysOff, m.LosesKubelet, m.LosesNetwork = time.Duration(5+dice.IntN(1+dice.IntN(200)))*time.Second, fate == 0, fate == 1, fate == 2
				}
				w.Fails = func() (bool, bool) { return dice.IntN(8) == 0, dice.IntN(2) == 0 }
				limit := 1 + dice.Int32N(3)
				r := w.Apply(allNodes(limit))
				mischief := w.mischief(dice, r)
				w.await(r, mischief, resource.RollComplete, resource.RollHalted)
				haltedAt := time.Now()
				w.run(10*time.Minute, mischief)
				w.Fails, w.NoController = nil, false
				w.run(2*time.Minute, nil)

				var lost []string
				for _, m := range w.Machines {
					if assert.LessOrEqual(t, m.Boots, 1); isDoomed(m) && !m.FencedAt.IsZero() {
						lost = append(lost, m.Node.Name)
						assert.Less(t, haltedAt.Sub(m.FencedAt), 5*time.Minute+8*turns.LapseTime, "a crash delays the halt, but not for long")
					}
				}
				if assert.LessOrEqual(t, w.MostOut, int(limit)); len(lost) == 0 {
					assert.Equal(t, slices.Repeat([]int{1}, len(w.Machines)), w.boots())
				}
				assert.Equal(t, len(lost) > 0, r.Status.Phase == resource.RollHalted, r.Status.Message)
				assert.Empty(t, w.Harm)
				w.verifyOnlyCordoned(lost...)
			})
		})
	}
}

// mischief returns what to do at each tick. That also checks that no node goes down before it may.
func (w *world) mischief(dice *rand.Rand, r *resource.Roll) func() {
	awayUntil, begun := time.Time{}, map[string]bool{}
	return func() {
		switch roll := dice.IntN(600); {
		case roll < 3:
			w.Restart()
		case roll == 3:
			awayUntil = time.Now().Add(time.Duration(dice.IntN(40)) * time.Second)
		case roll == 4 || (r.Spec.Paused && roll < 30):
			w.Edit(r, func(s *resource.RollSpec) { s.Paused = !s.Paused })
		}
		w.NoController = time.Now().Before(awayUntil)
		down := 0
		for _, m := range w.Machines {
			if stage := w.Stage(m.Node.Name); stage == api.StageDraining || stage == api.StageStopping {
				assert.True(w.t, begun[m.Node.Name] || r.Status.Phase != resource.RollHalted, "%s went down after the halt", m.Node.Name)
				begun[m.Node.Name] = true
			}
			if m.Phase >= fakecluster.Stopping {
				down++
			}
		}
		assert.True(w.t, down <= 1 || r.Status.Count(resource.NodeDone) > 0, "the first node goes alone")
	}
}
