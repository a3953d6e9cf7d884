package turns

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
	for _, m := range w.machines {
		names = append(names, m.node.Name)
	}
	return names
}

func (w *world) boots() (boots []int) {
	for _, m := range w.machines {
		boots = append(boots, m.boots)
	}
	return boots
}

// await runs until r is in one of the phases, and returns how long that took. each may be nil.
func (w *world) await(r *resource.Roll, each func(), phases ...resource.RollPhase) time.Duration {
	began := time.Now()
	for w.run(tick, each); !slices.Contains(phases, r.Status.Phase); w.run(tick, each) {
		require.Less(w.t, time.Since(began), 4*time.Hour, "%+v", r.Status)
	}
	return time.Since(began)
}

func stateOf(r *resource.Roll, node string) resource.RolledNode {
	return r.Status.Nodes[slices.IndexFunc(r.Status.Nodes, func(n resource.RolledNode) bool { return n.Name == node })]
}

// verifyOnlyCordoned checks that those nodes are, and that no node has any other mark.
func (w *world) verifyOnlyCordoned(names ...string) {
	for _, m := range w.machines {
		failed := slices.Contains(names, m.node.Name)
		assert.Equal(w.t, []bool{failed, failed}, []bool{m.node.Spec.Unschedulable, m.node.Annotations[api.HaltedAnnotation] != ""}, m.node.Name)
		assert.False(w.t, hasMarks(m.node) || len(m.node.Spec.Taints) > 0, m.node.Name)
	}
}

func (w *world) forecast(spec resource.RollSpec) api.RollPlan {
	terms, err := roll.Parse(spec)
	require.NoError(w.t, err)
	plan, err := roll.Forecast(snapshot{w}, w.records, terms)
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
			w.deploy(&workload{name: "db", pinned: true, budgeted: true, needs: 2}, "n4", "n5", "n6")
		}, [][]string{{"n4"}, {"n5", "n1", "n2"}, {"n6", "n3"}}},
		"the control plane goes one by one, after a worker": {func(w *world) {
			for _, name := range three {
				w.machine(name).node.Labels["node-role.kubernetes.io/control-plane"] = ""
			}
		}, [][]string{{"n4"}, {"n1", "n5", "n6"}, {"n2"}, {"n3"}}},
		"the only API server goes alone": {func(w *world) {
			w.server, w.machine("n3").node.Annotations[api.IgnoreAnnotation] = "n3", "service-outage"
		}, [][]string{{"n1"}, {"n2", "n4", "n5"}, {"n3"}, {"n6"}}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 6, func(t *testing.T, w *world) {
				w.limit = intstr.FromInt32(1) // the roll's own limit counts
				tt.prepare(w)
				plan, r := w.forecast(allNodes(3)), w.apply(allNodes(3))
				w.await(r, nil, resource.RollComplete)
				require.Len(t, plan.Rounds, len(tt.rounds))
				for i, round := range tt.rounds {
					assert.ElementsMatch(t, round, plan.Rounds[i])
					for _, node := range round {
						assert.Equal(t, i, int(w.waited(node)/w.bootTime), node)
					}
				}
				assert.Equal(t, "6 of 6 nodes rebooted.", r.Status.Message)
				assert.Empty(t, w.harm)
				w.verifyOnlyCordoned()
			})
		})
	}
}

func TestAForecastGoesByEarlierBoots(t *testing.T) {
	inWorld(t, 4, func(t *testing.T, w *world) {
		w.bootTime, w.machine("n2").bootTime = time.Minute, 4*time.Minute
		assert.Equal(t, []string{"No earlier reboot has shown a boot time, so each is guessed to be 3m0s."}, w.forecast(allNodes(1)).Guesses)
		w.ask(plainReboot, "n1", "n2", "n3")
		w.run(5*time.Minute, nil)
		w.restart()
		plan := w.forecast(allNodes(1))
		assert.Equal(t, []string{"No earlier reboot has shown the boot time of 1 node(s), so it is guessed to be 1m2s, the median of the others."}, plan.Guesses)
		assert.InEpsilon(t, w.await(w.apply(allNodes(1)), nil, resource.RollComplete).Seconds(), float64(plan.Seconds), 0.1)
	})
}

func TestReplacementsLandOnNodesThatAreDone(t *testing.T) {
	inWorld(t, 5, func(t *testing.T, w *world) {
		w.spreads = true
		web := w.deploy(&workload{name: "web", cpu: "1"}, w.names()...)
		w.await(w.apply(allNodes(1)), nil, resource.RollComplete)
		assert.Equal(t, 5+6, web.made, "only the first node's pod moves twice")
	})
}

func TestARollHaltsAtANodeThatDoesNotComeBack(t *testing.T) {
	for why, spoil := range map[string]func(*machine, bool){
		"It has not come back within 5m0s.":                              func(m *machine, is bool) { m.staysOff = is },
		"It has not recovered within 5m0s. The kubelet has not reported": func(m *machine, is bool) { m.losesKubelet = is },
		"Pod default/logs-2 is not ready again.":                         func(m *machine, is bool) { m.losesNetwork = is },
	} {
		t.Run(why, func(t *testing.T) {
			inWorld(t, 4, func(t *testing.T, w *world) {
				w.deploy(&workload{name: "logs", daemon: true}, w.names()...)
				w.deploy(&workload{name: "web"}, "n2", "n3")
				m, r := w.machine("n2"), w.apply(allNodes(1))
				spoil(m, true)
				w.await(r, func() {
					assert.False(t, m.isBroken() && !m.node.Spec.Unschedulable && !slices.ContainsFunc(m.node.Spec.Taints, isTurnTaint), "it is never open to new pods")
				}, resource.RollHalted)
				w.run(20*time.Minute, nil)
				assert.Regexp(t, "^Node n2 has failed, and stays cordoned.*"+why+".*winddown roll resume", r.Status.Message)
				assert.Equal(t, []int{0, 0}, w.boots()[2:])
				w.verifyOnlyCordoned("n2")

				if spoil(m, false); m.phase != off {
					m.boot(w)
				}
				w.run(20*time.Minute, nil)
				assert.Equal(t, resource.RollHalted, r.Status.Phase, "only a person has it go on")
				w.verifyOnlyCordoned("n2")

				w.edit(r, resume(r))
				w.await(r, nil, resource.RollComplete)
				assert.Equal(t, "4 of 4 nodes rebooted.", r.Status.Message)
				assert.Empty(t, w.harm)
				w.verifyOnlyCordoned()
			})
		})
	}
}

// A node that has no pod of its own shows its broken network only when one moves there.
func TestARollHaltsAtANodeOnWhichReplacementsDoNotStart(t *testing.T) {
	for _, on := range [][]string{{"n2"}, {"n2", "n3"}} {
		inWorld(t, 4, func(t *testing.T, w *world) {
			w.deploy(&workload{name: "web"}, on...)
			w.machine("n1").losesNetwork = true
			r := w.apply(allNodes(1))
			w.await(r, nil, resource.RollHalted)
			w.run(20*time.Minute, nil)
			assert.Contains(t, r.Status.Message, "Node n1 has failed")
			assert.Equal(t, []int{1, len(on) - 1, 0, 0}, w.boots())
			assert.Empty(t, w.harm)
			w.verifyOnlyCordoned("n1")
		})
	}
}

func TestARollHaltsAtANodeThatDiesBeforeItsPodsStop(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.deploy(&workload{name: "web", startup: time.Minute}, "n1")
		r := w.apply(allNodes(1))
		w.run(30*time.Second, nil)
		w.machine("n1").dead, w.machine("n1").node.Status.Conditions[0].Status = true, corev1.ConditionUnknown
		w.await(r, nil, resource.RollHalted, resource.RollComplete)
		assert.Equal(t, []int{0, 0, 0}, w.boots())
	})
}

func TestARollHaltsAtANodeThatLacksItsDaemonSetsPod(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		logs, r := w.deploy(&workload{name: "logs", daemon: true}, "n1", "n2"), w.apply(allNodes(1))
		w.run(time.Minute, nil)
		logs.pods, logs.replicas, w.byNode = logs.pods[1:], 1, nil
		w.await(r, nil, resource.RollHalted, resource.RollComplete)
		assert.Contains(t, r.Status.Message, "Pod of default/DaemonSet/logs is not ready again")
	})
}

func TestAnExtraReplicaThatDoesNotStartHaltsNoRoll(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		web, r := w.deploy(&workload{name: "web"}, "n1", "n2"), w.apply(resource.RollSpec{Nodes: []string{"n1"}})
		w.await(r, func() {
			if web.made == 3 && web.replicas == 2 {
				web.replicas, web.cpu = 3, "100"
			}
		}, resource.RollHalted, resource.RollComplete)
		assert.Equal(t, "1 of 1 nodes rebooted.", r.Status.Message)
	})
}

func TestANodeThatFailsWhileItsRollIsCancelledIsCordonedHoweverLongThatTakes(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.machine("n1").losesKubelet = true
		r := w.apply(allNodes(1))
		w.run(time.Minute, nil)
		w.edit(r, func(s *resource.RollSpec) { s.Cancelled = true })
		failures := 0
		w.fails = func() (bool, bool) {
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
		w.machine("n1").node.Annotations[api.AgentAnnotation], w.machine("n2").node.Annotations[api.AgentAnnotation] = sign, sign
		r := w.apply(resource.RollSpec{AllNodes: true, IfRequired: true})
		w.run(time.Minute, nil)
		delete(w.machine("n2").node.Annotations, api.AgentAnnotation)
		w.run(time.Second, nil)
		w.machine("n2").node.Annotations[api.AgentAnnotation] = sign
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, []int{1, 1}, w.boots())
	})
}

func TestANodeWhoseNodeShutdownIsDeletedIsNotRebootedAgain(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		r := w.apply(allNodes(1))
		w.await(r, func() {
			if w.stage("n1") == api.StageRecovering && w.machine("n1").boots == 1 {
				clear(w.records)
				w.restart()
			}
		}, resource.RollHalted, resource.RollComplete)
		assert.Equal(t, []int{1}, w.boots())
	})
}

func TestALostNodeCountsAgainstTheLimitUntilItIsDeleted(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.machine("n1").staysOff = true
		r := w.apply(allNodes(1))
		w.await(r, nil, resource.RollHalted)
		w.edit(r, resume(r))
		w.run(10*time.Minute, nil)
		assert.Equal(t, "Node n2 waits. Node n1 is out, and --max-unavailable allows 1 at a time.", r.Status.Message)
		assert.Equal(t, "node-down", w.forecast(allNodes(1)).Skipped[1].Findings[0].ID)
		w.machines = w.machines[1:]
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, "2 of 3 nodes rebooted, 1 failed.", r.Status.Message)
	})
}

func TestARollPassesOverWhatItCannotRebootSafely(t *testing.T) {
	inWorld(t, 6, func(t *testing.T, w *world) {
		w.deploy(&workload{name: "db", pinned: true}, "n1")
		delete(w.machine("n2").node.Annotations, api.AgentAnnotation)
		w.machine("n3").node.Status.Conditions[0].Status = corev1.ConditionUnknown
		w.machine("n4").dead, w.machine("n5").harm = true, []api.HarmID{api.HarmKilled, "made up"}
		w.machine("n6").node.Spec.Unschedulable = true
		plan, r := w.forecast(allNodes(2)), w.apply(allNodes(2))
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, "2 of 6 nodes rebooted, 1 with harm, 4 passed over.", r.Status.Message)
		require.Len(t, plan.Skipped, 3)
		for _, s := range plan.Skipped {
			id := map[string]string{"n1": "service-outage", "n2": "not-enforcing", "n3": "node-down"}[s.Name]
			assert.Equal(t, []string{id, id}, append(stateOf(r, s.Name).Findings, s.Findings[0].ID))
		}
		assert.Contains(t, stateOf(r, "n4").Message, "did not take the order")
		assert.Equal(t, []api.HarmID{api.HarmKilled}, stateOf(r, "n5").Harm)
		assert.True(t, w.machine("n6").node.Spec.Unschedulable, "someone else's cordon stays")
		assert.Empty(t, w.harm)

		w.await(w.apply(resource.RollSpec{Nodes: []string{"n1"}, Accept: []string{"service-outage"}}), nil, resource.RollComplete)
		assert.Equal(t, []int{1, 0, 0, 0, 1, 1}, w.boots())
	})
}

func TestAPauseCallsOffWhatHasInterruptedNobody(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		original := w.deploy(&workload{name: "web", startup: time.Minute}, "n1").pods[0]
		r := w.apply(allNodes(1))
		w.run(30*time.Second, nil)
		require.Equal(t, api.StagePreparing, stateOf(r, "n1").Stage)
		w.edit(r, func(s *resource.RollSpec) { s.Paused = true })
		second := w.apply(allNodes(1))
		w.run(20*time.Minute, nil)
		assert.Equal(t, []*corev1.Pod{original}, w.workloads[0].pods)
		assert.Equal(t, resource.RollQueued, second.Status.Phase)
		w.verifyOnlyCordoned()

		w.edit(r, resume(r))
		w.run(2*time.Minute, nil)
		w.edit(r, func(s *resource.RollSpec) { s.Cancelled = true })
		w.run(time.Second, nil)
		assert.Equal(t, resource.RollCancelling, r.Status.Phase)
		w.await(r, nil, resource.RollCancelled)
		assert.Equal(t, "1 of 3 nodes rebooted.", r.Status.Message)

		w.await(second, nil, resource.RollComplete)
		assert.Equal(t, []int{2, 1, 1}, w.boots())
		assert.Equal(t, 1, w.mostOut)
	})
}

func TestADeletedRollLeavesNothing(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.apply(allNodes(1))
		w.run(time.Minute, nil)
		w.rolls = nil
		w.restart()
		w.run(20*time.Minute, nil)
		assert.Equal(t, []int{1, 0, 0}, w.boots())
		w.verifyOnlyCordoned()
	})
}

func TestAnInvalidRollChangesNothingUntilItIsMended(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		r := w.apply(resource.RollSpec{Selector: "pool=web"})
		w.run(time.Minute, nil)
		w.machine("n1").node.Labels["pool"] = "web"
		w.run(time.Minute, nil)
		assert.Equal(t, "no node of the cluster matches", r.Status.Message)
		assert.Empty(t, w.records)
		w.edit(r, func(s *resource.RollSpec) { s.Selector = "pool" })
		w.await(r, nil, resource.RollComplete)
		assert.Equal(t, []int{1, 0}, w.boots())
	})
}

// The world begins on a Saturday at 01:00 in Berlin. No reboot clears a sentinel here.
func TestARepeatingRollTakesTheNodesThatAskOnceInEachWindow(t *testing.T) {
	inWorld(t, 4, func(t *testing.T, w *world) {
		ask := func(node string) {
			w.machine(node).node.Annotations[api.AgentAnnotation] = string(kube.Encode(nodespec.Agent{Until: time.Now().AddDate(1, 0, 0), RebootRequired: true}))
		}
		at := func(sinceStart time.Duration) {
			time.Sleep(time.Until(w.t0.Add(sinceStart)))
			w.run(20*time.Minute, nil)
		}
		spec := allNodes(1)
		spec.IfRequired, spec.Repeat, spec.Window = true, true, &resource.Window{Days: "Sat", Start: "02:00", End: "03:00", TimeZone: "Europe/Berlin"}
		r := w.apply(spec)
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
		w.await(w.apply(resource.RollSpec{Nodes: []string{"n4"}}), nil, resource.RollComplete)
		const week = 7 * 24 * time.Hour
		at(week + time.Hour)
		assert.Equal(t, []int{1, 1, 1, 1}, w.boots())
		at(2*week + time.Hour)
		assert.Equal(t, []int{2, 2, 2, 1}, w.boots())
	})
}

func TestANodeCannotOrderAReboot(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		request := safeReboot
		request.Order = "made up"
		w.ask(request, "n1")
		w.run(time.Minute, nil)
		assert.Contains(t, w.machine("n1").calledOff, "taken the order back")
		assert.Nil(t, w.records["n2"])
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
				node := func() string { return w.names()[dice.IntN(len(w.machines))] }
				w.deploy(&workload{name: "logs", daemon: true}, w.names()...)
				w.deploy(&workload{name: "db", pinned: true, budgeted: dice.IntN(2) == 0, needs: 2}, "n2", "n3", "n4")
				w.deploy(&workload{name: "one", cpu: "2", budgeted: dice.IntN(2) == 0}, node())
				w.deploy(&workload{name: "two", cpu: "2"}, node(), node())
				isDoomed := func(m *machine) bool { return m.staysOff || m.losesKubelet || m.losesNetwork }
				for _, m := range w.machines {
					fate := dice.IntN(30)
					m.bootTime, m.staysOff, m.losesKubelet, m.losesNetwork = time.Duration(5+dice.IntN(1+dice.IntN(200)))*time.Second, fate == 0, fate == 1, fate == 2
				}
				w.fails = func() (bool, bool) { return dice.IntN(8) == 0, dice.IntN(2) == 0 }
				limit := 1 + dice.Int32N(3)
				r, awayUntil, begun := w.apply(allNodes(limit)), time.Time{}, map[string]bool{}
				mischief := func() {
					switch roll := dice.IntN(600); {
					case roll < 3:
						w.restart()
					case roll == 3:
						awayUntil = time.Now().Add(time.Duration(dice.IntN(40)) * time.Second)
					case roll == 4 || (r.Spec.Paused && roll < 30):
						w.edit(r, func(s *resource.RollSpec) { s.Paused = !s.Paused })
					}
					w.noController = time.Now().Before(awayUntil)
					down := 0
					for _, m := range w.machines {
						if stage := w.stage(m.node.Name); stage == api.StageDraining || stage == api.StageStopping {
							assert.True(t, begun[m.node.Name] || r.Status.Phase != resource.RollHalted, "%s went down after the halt", m.node.Name)
							begun[m.node.Name] = true
						}
						if m.phase >= stopping {
							down++
						}
					}
					assert.True(t, down <= 1 || r.Status.Count(resource.NodeDone) > 0, "the first node goes alone")
				}
				w.await(r, mischief, resource.RollComplete, resource.RollHalted)
				haltedAt := time.Now()
				w.run(10*time.Minute, mischief)
				w.fails, w.noController = nil, false
				w.run(2*time.Minute, nil)

				var lost []string
				for _, m := range w.machines {
					if assert.LessOrEqual(t, m.boots, 1); isDoomed(m) && !m.fencedAt.IsZero() {
						lost = append(lost, m.node.Name)
						assert.Less(t, haltedAt.Sub(m.fencedAt), 5*time.Minute+8*lapseTime, "a crash delays the halt, but not for long")
					}
				}
				if assert.LessOrEqual(t, w.mostOut, int(limit)); len(lost) == 0 {
					assert.Equal(t, slices.Repeat([]int{1}, len(w.machines)), w.boots())
				}
				assert.Equal(t, len(lost) > 0, r.Status.Phase == resource.RollHalted, r.Status.Message)
				assert.Empty(t, w.harm)
				w.verifyOnlyCordoned(lost...)
			})
		})
	}
}
