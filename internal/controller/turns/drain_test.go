package turns_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/controller/turns"
	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/podspec"
)

var three = []string{"n1", "n2", "n3"}

var operators = map[string]func(*world){
	"CloudNativePG":       func(w *world) { w.database("Cluster", "Cluster", nil, "n1", "n2") },
	"the same with three": func(w *world) { w.database("Cluster", "Cluster", nil, three...) },
	"Zalando's": func(w *world) {
		w.database("StatefulSet", "", labels.Set{"application": "spilo", "cluster-name": "db"}, "n1", "n2")
	},
	"an unknown database": func(w *world) { w.database("StatefulSet", "Ledger", nil, "n1", "n2") },
	"Longhorn":            func(w *world) { w.longhorn("InstanceManager", nil, three...) },
	"unknown storage":     func(w *world) { w.longhorn("Shelf", nil, three...) },
	"Rook":                func(w *world) { w.rook(three...) },
	"ECK":                 func(w *world) { w.elasticsearch(three...) },
	"Strimzi":             func(w *world) { w.rollsItself("broker", "StrimziPodSet", 20*time.Second, three...) },
	"KubeVirt":            func(w *world) { w.rollsItself("machine", "VirtualMachineInstance", 20*time.Second, "n1") },
}

func (w *world) check(node string) api.NodeCheck {
	doc, err := check.Run(w.Snapshot(), check.Query{Names: []string{node}})
	require.NoError(w.t, err)
	return doc.Nodes[0]
}

func TestEachOperatorOutlivesARebootOfAllNodes(t *testing.T) {
	for name, deploy := range operators {
		for _, request := range []resource.Request{fakecluster.PlainReboot, fakecluster.SafeReboot} {
			t.Run(name+" "+string(request.Cause), func(t *testing.T) {
				inWorld(t, 3, func(t *testing.T, w *world) {
					w.BootTime = 20 * time.Second
					deploy(w)
					verdict := w.check("n1")
					require.True(t, verdict.Safe, "%+v", verdict)
					assert.Equal(t, "waits-for-operator", verdict.Findings[0].ID)
					w.Ask(request, three...)
					w.run(7*time.Minute, nil)
					assert.Empty(t, w.Harm)
					for _, m := range w.Machines {
						assert.Equal(t, 1, m.Boots, m.CalledOff)
						assert.Less(t, w.waited(m.Node.Name), 4*time.Minute+time.Minute/2)
					}
					w.verifyNothingIsLeft()
				})
			})
		}
	}
}

func TestTheFenceWaitsUntilARoleHasMoved(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world) {
		w.database("Cluster", "Cluster", nil, "n1", "n2")
		db := w.Workloads[0]
		step, heir := db.Operator.Step, db.Pods[1]
		db.Operator.Step = func() { // this primary needs 15 s to serve
			if step(); heir.Labels["role"] == "primary" && time.Since(w.t0) < 15*time.Second {
				heir.Labels["role"] = "replica"
			}
		}
		w.Ask(fakecluster.SafeReboot, "n1")
		w.run(time.Minute, nil)
		assert.InDelta(t, 15, w.waited("n1").Seconds(), 1)
	})
}

func TestAnOperatorThatNeverLetsGo(t *testing.T) {
	stuck := func(t *testing.T, request resource.Request, verify func(*world)) {
		inWorld(t, 3, func(_ *testing.T, w *world) {
			w.rollsItself("broker", "StrimziPodSet", time.Hour, three...)
			w.Ask(request, "n1")
			w.run(16*time.Minute, nil)
			verify(w)
		})
	}
	stuck(t, fakecluster.SafeReboot, func(w *world) {
		assert.Contains(t, w.Machine("n1").CalledOff, "StrimziPodSet default/broker has not let pod default/broker-1 go yet.")
		assert.Contains(t, w.Machine("n1").CalledOff, "the operator sees to it")
		assert.Empty(t, w.Harm)
		w.verifyNothingIsLeft()
	})
	stuck(t, fakecluster.PlainReboot, func(w *world) { assert.Equal(t, 5*time.Minute, w.waited("n1")) })
	accepting := fakecluster.SafeReboot
	accepting.Accept = "disruption-budget-exhausted"
	stuck(t, accepting, func(w *world) { assert.InDelta(t, turns.OperatorTime.Seconds(), w.waited("n1").Seconds(), 1) })
}

func TestWorkIsLeftToFinish(t *testing.T) {
	protected := func(pod *corev1.Pod) { pod.Annotations[podspec.DoNotDisrupt] = "true" }
	for name, tt := range map[string]struct {
		load    fakecluster.Workload
		request resource.Request
		// waits is zero if the reboot is called off.
		waits       time.Duration
		interrupted bool
	}{
		"a Job":                        {fakecluster.Workload{Runs: 10 * time.Minute, Retries: 6}, fakecluster.SafeReboot, 10 * time.Minute, false},
		"one without retries":          {fakecluster.Workload{Runs: 10 * time.Minute}, fakecluster.SafeReboot, 10 * time.Minute, false},
		"one under a closed budget":    {fakecluster.Workload{Runs: 10 * time.Minute, Retries: 6, Budgeted: true, Needs: 9}, fakecluster.SafeReboot, 10 * time.Minute, false},
		"Jobs that keep arriving":      {fakecluster.Workload{Runs: time.Minute}, fakecluster.SafeReboot, time.Minute, false},
		"a long Job":                   {fakecluster.Workload{Runs: time.Hour, Retries: 6}, fakecluster.SafeReboot, 14 * time.Minute, true},
		"a long one without retries":   {fakecluster.Workload{Runs: time.Hour}, fakecluster.SafeReboot, 0, false},
		"a long one that is protected": {fakecluster.Workload{Runs: time.Hour, Retries: 6, Shape: protected}, fakecluster.SafeReboot, 0, false},
		"a server that is protected":   {fakecluster.Workload{Shape: protected}, fakecluster.SafeReboot, 0, false},
		"a Job in a plain reboot":      {fakecluster.Workload{Runs: time.Hour, Retries: 6}, fakecluster.PlainReboot, time.Millisecond, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 2, func(t *testing.T, w *world) {
				tt.load.Name = "work"
				w.Deploy(&tt.load, "n1")
				w.Ask(tt.request, "n1")
				w.run(18*time.Minute, nil)
				assert.Equal(t, tt.interrupted, len(w.Interrupted) > 0)
				if m := w.Machine("n1"); tt.waits == 0 {
					assert.Contains(t, m.CalledOff, "default/work-1")
					assert.Zero(t, m.Boots)
				} else {
					assert.InDelta(t, tt.waits.Seconds(), w.waited("n1").Seconds(), 2)
				}
				w.verifyNothingIsLeft()
			})
		})
	}
}

func TestATurnThatComesLateStillWaitsForAJob(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world) {
		w.Limit, w.BootTime = intstr.FromInt32(1), 14*time.Minute+20*time.Second
		w.Deploy(&fakecluster.Workload{Name: "work", Runs: 20 * time.Minute, Retries: 6}, "n2")
		w.Ask(fakecluster.SafeReboot, "n1", "n2")
		w.run(21*time.Minute, nil)
		assert.Empty(t, w.Interrupted)
		assert.InDelta(t, 20*60, w.waited("n2").Seconds(), 2)
	})
}

func (w *world) deployAtRandom(dice *rand.Rand) {
	for i := range 1 + dice.IntN(4) {
		load := &fakecluster.Workload{Name: fmt.Sprint("load", i), Pinned: dice.IntN(3) == 0, Budgeted: dice.IntN(3) == 0, CPU: fmt.Sprint(dice.IntN(5))}
		var nodes []string
		for range 1 + dice.IntN(3) {
			if m := w.Machines[dice.IntN(len(w.Machines))]; w.fitsBeside(load, m, nodes) {
				nodes = append(nodes, m.Node.Name)
			}
		}
		if load.Budgeted && len(nodes) > 0 {
			load.Needs = 1 + dice.IntN(len(nodes))
		}
		if len(nodes) > 0 {
			w.Deploy(load, nodes...)
		}
	}
	if names := slices.Sorted(maps.Keys(operators)); dice.IntN(2) == 0 {
		operators[names[dice.IntN(len(names))]](w)
	}
}

// fitsBeside reports whether m has room for one more pod of load, beside those that nodes has for it.
func (w *world) fitsBeside(load *fakecluster.Workload, m *fakecluster.Machine, nodes []string) bool {
	cpu, _ := strconv.Atoi(load.CPU)
	here := slices.DeleteFunc(slices.Clone(nodes), func(name string) bool { return name != m.Node.Name })
	return w.Score(load, (&fakecluster.Workload{CPU: fmt.Sprint(cpu * (len(here) + 1))}).NewPod(), m.Node) != nil
}

// "winddown reboot" goes ahead exactly where check says that it is safe. Either kind of reboot
// then does no harm, and each pod has the fate that check gave it.
func TestCheckAndTheControllerAgree(t *testing.T) {
	safe := 0
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, 3, func(t *testing.T, w *world) {
				w.BootTime = 10 * time.Second
				w.deployAtRandom(rand.New(rand.NewPCG(seed, 1)))
				verdict, request := w.check("n1"), fakecluster.SafeReboot
				if verdict.Safe && seed%2 == 0 {
					request = fakecluster.PlainReboot
				}
				w.Ask(request, "n1")
				for m := w.Machine("n1"); m.Phase == fakecluster.Asking || m.Phase == fakecluster.Stopping; {
					w.run(fakecluster.Tick, nil)
				}
				require.Equal(t, verdict.Safe, w.Machine("n1").Phase == fakecluster.Off, "%+v: %s", verdict, w.Machine("n1").CalledOff)
				if verdict.Safe {
					safe++
					w.run(w.BootTime-time.Second, nil)
					assert.Equal(t, verdict.Count(api.Stays), w.downPods(), "%+v", verdict)
				}
				w.run(30*time.Second, nil)
				assert.Empty(t, w.Harm, "%+v", verdict)
			})
		})
	}
	assert.InDelta(t, 150, safe, 100, "the seeds cover both verdicts")
}

func (w *world) downPods() (count int) {
	for _, l := range w.Workloads {
		count += l.Replicas - l.Ready()
	}
	return count
}
