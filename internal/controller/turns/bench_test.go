package turns_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// BenchmarkRoll reboots 100 nodes in virtual time, with the real controller and with a drain of one
// node after another. The forecast is that of a second roll, which knows the boot times of the first.
func BenchmarkRoll(b *testing.B) {
	for seed := range uint64(3) {
		b.Run(fmt.Sprint("seed ", seed), func(b *testing.B) {
			var drain, first, second, forecast time.Duration
			var drainMoves, moves, secondMoves float64
			run := func(t *testing.T) {
				inFleet(t, seed, func(w *world, _ func()) {
					drainMoves = w.movesIn(func() { drain = w.drainEachNode() })
				})
				inFleet(t, seed, func(w *world, boot func()) {
					spec := resource.RollSpec{AllNodes: true}
					moves = w.movesIn(func() { first = w.await(w.Apply(spec), nil, resource.RollComplete) })
					boot()
					forecast = w.forecast(spec).Seconds.Duration()
					secondMoves = w.movesIn(func() { second = w.await(w.Apply(spec), nil, resource.RollComplete) })
					assert.Equal(t, slices.Repeat([]int{2}, 100), w.boots())
					assert.Empty(t, w.Harm)
					assert.Empty(t, w.Interrupted)
				})
			}
			for b.Loop() { // virtual time needs a testing.T
				require.True(b, testing.RunTests(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "fleet", F: run}}))
			}
			for unit, value := range map[string]float64{
				"drain-min": drain.Minutes(), "roll-min": first.Minutes(), "times-sooner": float64(drain) / float64(first), "drain-moves/pod": drainMoves, "moves/pod": moves,
				"second-roll-min": second.Minutes(), "second-moves/pod": secondMoves, "forecast/result": float64(forecast) / float64(second),
			} {
				b.ReportMetric(value, unit)
			}
		})
	}
}

// inFleet has three nodes of the control plane, two DaemonSets, ten quorums of three or five that cannot
// move, five Jobs of two minutes, and Deployments of one to eight replicas that fill 70% of the CPU. A
// third of those have a disruption budget and a third anti-affinity. Pods start in 5 to 45 s. Each node
// boots in 270 to 330 s, and boot draws up to 15 s more or less for the next time.
func inFleet(t *testing.T, seed uint64, test func(w *world, boot func())) {
	inWorld(t, 100, func(_ *testing.T, w *world) {
		dice := rand.New(rand.NewPCG(seed, 0))
		seconds := func(from, to int) time.Duration { return time.Duration(from+dice.IntN(to-from+1)) * time.Second }
		some := func(count int) (names []string) {
			for _, i := range dice.Perm(len(w.Machines))[:count] {
				names = append(names, w.Machines[i].Node.Name)
			}
			return names
		}
		w.Spreads = true
		for _, name := range some(3) {
			w.Machine(name).Node.Labels["node-role.kubernetes.io/control-plane"] = ""
		}
		for i := range 2 {
			w.Deploy(&fakecluster.Workload{Name: fmt.Sprint("daemon", i), Daemon: true, CPU: "100m"}, w.names()...)
		}
		for i := range 10 {
			homes := some(3 + 2*(i%2))
			w.Deploy(&fakecluster.Workload{Name: fmt.Sprint("db", i), Pinned: true, Budgeted: i%3 > 0, Needs: len(homes) - 1, CPU: "500m", Startup: seconds(5, 45), Homes: homes}, homes...)
		}
		for i := range 5 {
			w.Deploy(&fakecluster.Workload{Name: fmt.Sprint("job", i), Runs: 2 * time.Minute, Retries: 6, CPU: "250m"}, some(1)...)
		}
		for i, cpu := 0, 0; cpu < 520_000; i++ {
			each := 250 * (1 + dice.IntN(2))
			l := &fakecluster.Workload{Name: fmt.Sprint("app", i), Replicas: 1 + dice.IntN(8), Budgeted: i%3 == 0, Apart: i%3 == 1, CPU: fmt.Sprint(each, "m"), Startup: seconds(5, 45), Needs: 1}
			if l.Budgeted = l.Budgeted && l.Replicas > 1; l.Budgeted { // a drain could not evict a single replica
				l.Needs = l.Replicas - 1
			}
			w.Workloads, cpu = append(w.Workloads, l), cpu+each*l.Replicas
		}
		w.run(2*time.Minute, nil)
		clear(w.Harm)
		for _, m := range w.Machines {
			m.BootTime = seconds(270, 330)
		}
		test(w, func() {
			for _, m := range w.Machines {
				m.BootTime += seconds(-15, 15)
			}
		})
	})
}

// movesIn returns how often each of the Deployments' pods is replaced in the course of f.
func (w *world) movesIn(f func()) float64 {
	count := func() (made, replicas int) {
		for _, l := range w.Workloads {
			if !l.Daemon && !l.Pinned && l.Runs == 0 {
				made, replicas = made+l.Made, replicas+l.Replicas
			}
		}
		return made, replicas
	}
	before, _ := count()
	f()
	after, replicas := count()
	return float64(after-before) / float64(replicas)
}

// drainEachNode tries an eviction again at once, and goes on as soon as a node has booted.
func (w *world) drainEachNode() time.Duration {
	began := time.Now()
	w.NoController = true
	for _, m := range w.Machines {
		m.Node.Spec.Unschedulable = true
		for left := true; left; w.run(fakecluster.Tick, nil) {
			left = false
			for _, pod := range w.PodsOn(m.Node.Name) {
				if podspec.Owner(pod) != "DaemonSet" {
					left, _ = true, w.Evict(pod) // it is tried again
				}
			}
		}
		m.Request.Returns = true
		m.Enter(fakecluster.Off)
		w.run(cmp.Or(m.BootTime, w.BootTime)+fakecluster.Tick, nil)
		m.Node.Spec.Unschedulable = false
	}
	return time.Since(began)
}
