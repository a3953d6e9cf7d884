package shutdown

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/test/actors"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "where TestFaults begins")
	seeds     = flag.Uint64("seeds", 150, "how many shutdowns TestFaults runs")
)

// seeThrough triggers a shutdown and returns its report, as a system that is going
// down would: it restarts a dead agent, after between, and asks again of one that
// knows of no shutdown.
func (w *world) seeThrough(budget time.Duration, between func()) api.Document {
	for {
		l := w.life
		ctx, cancel := context.WithCancel(w.t.Context())
		l.wg.Go(func() { <-l.died; cancel() })
		if r, err := w.manager.Start(ctx, Trigger{Cause: api.Logind, GoingDown: true, Budget: budget, Hold: 10 * time.Second}); err == nil {
			select {
			case <-r.Done():
				if !l.dead.Load() {
					return r.Report()
				}
			case <-l.died:
			}
		}
		w.crash()
		between()
		w.startAgent()
	}
}

func TestTheAgentIsKilledAtEveryStep(t *testing.T) {
	for _, path := range []api.SignalPath{api.OverCRI, api.Direct} {
		t.Run(string(path), func(t *testing.T) {
			t.Parallel()
			step, lost := 0, map[string]int{}
			for reached := true; reached && !t.Failed(); step++ {
				onPath(t, path, func(t *testing.T, w *world) {
					w.run(actors.OwnedBy("ReplicaSet", actors.Pod("web", 3, actors.Sidecar("proxy", "never"), actors.Main("app", "200ms").ExecHook("200ms"))))
					w.run(plain("Job", "job", "200ms"))
					w.do(func() { w.steps, w.killAt, w.lag = 0, []int{step + 1}, 3*time.Second })
					reached = false
					doc := w.seeThrough(budget, func() { reached = true; time.Sleep(100 * time.Millisecond) })
					assert.Equal(t, api.Complete, doc.Shutdown.Outcome, "killed at step %d", step+1)
					for pod, containers := range map[string][]string{"web": {"app", "proxy"}, "job": {"app"}} {
						for _, name := range containers {
							if !actors.EmbeddedLog(&w.runtime, pod).Has(name, actors.Term) {
								lost[pod+"/"+name]++
							}
						}
					}
				})
			}
			assert.Greater(t, step, 100)
			// Only a direct signal has an instant in which it is marked and not sent. Goroutines
			// take turns differently in each run, so a neighbouring step may hit it too.
			for container, n := range lost {
				assert.LessOrEqual(t, n, map[api.SignalPath]int{api.Direct: 6}[path], container)
			}
		})
	}
}

// A seed fixes the pods and the faults, but not how goroutines take turns.
func TestFaults(t *testing.T) {
	const lanes = 4
	for lane := range uint64(lanes) {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + lane; seed < *firstSeed+*seeds; seed += lanes {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					d := dice{rand.New(rand.NewPCG(seed, 0))}
					onPath(t, pick(d, api.OverCRI, api.Direct), func(t *testing.T, w *world) { (&trial{world: w, dice: d}).run(t) })
				})
			}
		})
	}
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// upTo is never a round time, so that a fault does not tie with the agent's timers.
func (d dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(most))) | 0xff
}

func (d dice) pod(name string) *corev1.Pod {
	times := []string{"0s", "0s", "300ms", "2s", "7s", "never"}
	var cast []actors.Actor
	sidecars := d.IntN(4)
	for i := range sidecars + 1 + d.IntN(2) {
		a := actors.Main(fmt.Sprint("c", i), pick(d, times...))
		if i < sidecars {
			a = actors.Sidecar(a.Name, pick(d, times...))
		} else if d.oneIn(3) {
			a = a.Serving("tcp")
		}
		// To the runtime, a hook whose child holds its pipe is one that never returns.
		cast = append(cast, pick(d, a, a, a.ExecHook(pick(d, times...)), a.SleepHook(d.Int64N(5))))
	}
	pod := actors.OwnedBy(pick(d, "ReplicaSet", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"), actors.Pod(name, pick[int64](d, 0, 3, 10, 10, 25), cast...))
	if d.oneIn(3) {
		budgeted("db", pod)
	}
	if d.oneIn(4) {
		mountedAt(pick(d, dataPath, dataPath, "/tmp"), with(pick(d, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, claim("local")), pod))
	}
	if d.oneIn(8) {
		pod.Annotations[api.HandoverAnnotation] = fmt.Sprintf(`{container: c0, timeoutSeconds: 4, done: {exec: {command: [%q]}}}`, pick(d, "true", "false"))
	}
	return pod
}

// trial is one seed's shutdown.
type trial struct {
	*world
	dice
	planned mischief
	timers  sync.WaitGroup
	between []func() // what happens while the agent is dead
	// forgets means that an agent may find no journal to go by, and so sets new deadlines.
	forgets bool
	// waitsInVain means that a wave uses up its slack, and leaves later ones only their reserves.
	waitsInVain bool
	// cost is how late the faults may make a pod.
	cost time.Duration
}

// faults are the things that can go wrong. A trial has each by a chance of one in five.
var faults = []struct {
	name string
	set  func(*trial)
}{
	{"the agent is killed", (*trial).kill},
	{"the agent is killed again", (*trial).kill},
	{"a state file is damaged", (*trial).damage},
	{"the runtime restarts", func(t *trial) {
		down := t.upTo(5 * time.Second)
		t.cost += down + 3*time.Second
		t.later(func() {
			t.runtime.Stop()
			marks := state.Marks[struct{}](filepath.Join(t.settings.RunDir, "signalled"))
			for _, id := range marks.Names() { // a call that failed, or that the agent did not live to make
				t.cutOff(id)
			}
			time.Sleep(down)
			t.serve()
		})
	}},
	{"StopContainer hangs", func(t *trial) { t.hang("p0") }},
	{"StopContainer fails", func(t *trial) { t.planned.failedStops, t.cost = 1+t.IntN(8), t.cost+2*time.Second }},
	{"the runtime is behind with its records", func(t *trial) {
		lag := t.upTo(20 * time.Second)
		t.planned.recordsLagUntil, t.cost = t.t0.Add(lag), t.cost+lag
	}},
	{"hooks flood their output", func(t *trial) { t.planned.floods = true }},
	{"the API server is slow", func(t *trial) { t.planned.apiTakes = t.upTo(3 * time.Second) }},
	{"the API server refuses", func(t *trial) {
		own, every := dice{rand.New(rand.NewPCG(t.Uint64(), 0))}, 1+t.IntN(3)
		t.planned.apiSays = func() error {
			if !own.oneIn(every) {
				return nil
			}
			return pick[error](own, kube.ErrUnreachable, apierrors.NewTooManyRequests("busy", 1),
				apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no")), apierrors.NewConflict(corev1.Resource("pods"), "", errors.New("changed")))
		}
	}},
	{"an unmount hangs", func(t *trial) { t.mounts["p1"], t.faults["unmount"] = true, errHang }},
	{"the disk is full", func(t *trial) {
		t.reconfigure(func(s *Settings) { s.StateDir = filepath.Join(s.StateDir, "full") })
		require.NoError(t.t, os.WriteFile(t.settings.StateDir, nil, 0o600)) // so that nothing can be made in it
		t.planned.fullAt = 1 + t.IntN(200)
		t.forgets = true
	}},
	{"a replacement never turns ready", func(t *trial) { t.startup, t.waitsInVain = time.Hour, true }},
	{"a budget refuses until the end", func(t *trial) { t.refusesUntil, t.waitsInVain = t.t0.Add(time.Hour), true }},
	{"a budget refuses for a while", func(t *trial) { t.refusesUntil = t.t0.Add(t.upTo(20 * time.Second)) }},
	{"the controller surges", func(t *trial) { t.surges = true }},
	{"the turn comes late", func(t *trial) { t.turnAt = t.t0.Add(t.upTo(20 * time.Second)) }},
	{"the turn never comes", func(t *trial) { t.turnAt, t.waitsInVain = t.t0.Add(24*time.Hour), true }},
	{"the controller is not installed", func(t *trial) { t.missing = true }},
	{"the controller dies", func(t *trial) { t.silentFrom = t.t0.Add(pick(t.dice, 0, t.upTo(10*time.Second))) }},
	{"the disk hangs", func(t *trial) { t.hangDisk(t.settings.StateDir); t.cost += 2 * time.Second }},
	{"someone wakes the kubelet", func(t *trial) {
		pods := slices.DeleteFunc(slices.Clone(t.started), podspec.IsJob)
		t.later(func() {
			t.do(func() { t.woken = t.fenced })
			for ; t.isWoken(); time.Sleep(30 * time.Millisecond) { // until the fence has paused it again
				for _, pod := range pods {
					t.runtime.StartContainer(pod, pod.Spec.Containers[0].Name)
				}
			}
		})
	}},
	{"it is called off", func(t *trial) {
		if t.oneIn(2) {
			t.forgets = true
			t.later(func() { t.present().Cancel() })
		}
	}},
	{"the clock jumps", func(t *trial) {
		jump := pick(t.dice, -time.Hour, -20*time.Second, 20*time.Second, time.Hour)
		t.later(func() {
			if t.fenceNoted() && !t.forgets { // without the journal, only the clock tells when a pod was deleted
				t.do(func() { t.skew = jump })
				t.edit("leaving", func(pod *corev1.Pod) { pod.DeletionTimestamp.Time = pod.DeletionTimestamp.Add(-jump) })
			}
		})
	}},
	{"a second trigger arrives", func(t *trial) {
		t.later(func() {
			ctx, cancel := context.WithTimeout(t.t.Context(), time.Second)
			defer cancel()
			if m := t.present(); m.Current() != nil {
				_, _ = m.Start(ctx, Trigger{Cause: api.SystemStop, GoingDown: true, Budget: time.Hour, Hold: time.Second}) // the agent may be dead
			}
		})
	}},
	{"a pod starts", func(t *trial) {
		pod := t.pod("late")
		t.later(func() { t.world.run(pod) })
	}},
	{"a pod is deleted", func(t *trial) {
		t.later(func() {
			if t.fenceNoted() {
				t.edit("p0", func(pod *corev1.Pod) {
					if pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(podspec.Grace(pod)))); t.forgets {
						t.deletedAt["p0"] = time.Now()
					}
				})
			}
		})
	}},
	{"a pod was deleted before", func(t *trial) {
		pod := actors.Pod("leaving", 20, actors.Sidecar("proxy", "0s"), actors.Main("app", pick(t.dice, "7s", "never")))
		t.world.run(terminating(pod, t.t0.Add(15*time.Second)))
	}},
	{"a new kubelet restarts what has ended", func(t *trial) {
		pods := slices.DeleteFunc(slices.Clone(t.started), podspec.IsJob)
		t.later(func() {
			for _, pod := range pods {
				t.runtime.StartContainer(pod, pod.Spec.Containers[0].Name)
			}
		})
	}},
}

func (t *trial) run(test *testing.T) {
	if !t.oneIn(4) {
		t.reconfigure(func(s *Settings) { s.Policy.Replace = api.ReplaceFirst })
	}
	for i := range 2 + t.IntN(3) {
		t.world.run(t.pod(fmt.Sprint("p", i)))
	}
	var names []string
	for _, fault := range faults {
		if t.oneIn(5) {
			names = append(names, fault.name)
			fault.set(t)
		}
	}
	t.do(func() { t.mischief = t.planned })
	test.Cleanup(func() {
		for _, pod := range t.started {
			if test.Failed() {
				test.Logf("%s, from %s: %s", pod.Name, t.startAt[pod.Name].Sub(t.t0), t.story(pod.Name))
			}
		}
	})

	given := pick(t.dice, 8*time.Second, 40*time.Second, ample, ample)
	if t.waitsInVain {
		given = min(given, 3*time.Minute)
	}
	doc := t.seeThrough(given, t.outage)
	for undone := time.After(time.Minute); undone != nil; { // the agent may still die in the hold, or in the undo
		select {
		case <-t.life.died:
			t.crash()
			t.outage()
			t.startAgent()
		case <-undone:
			if undone = nil; t.secondRuns() {
				undone = time.After(time.Hour + time.Minute)
			}
		}
	}
	t.timers.Wait()
	assert.False(test, t.isFenced(), "the hold is over")
	t.do(func() {
		for _, pod := range t.started {
			if at, replaced := t.replacedAt[pod.Name]; replaced && len(pod.Spec.Containers[0].Ports) > 0 && given == ample && !slices.ContainsFunc(names, isAPIFault) && !t.forgets && !t.missing && t.silentFrom.IsZero() && pod.Name != "late" {
				assert.False(test, t.startAt[pod.Name].Before(at.Add(t.startup)), "%s stopped before its replacement was ready", pod.Name)
			}
		}
	})
	if last := t.present().last; doc.Shutdown.Outcome == api.Aborted && last != nil {
		doc = last.Report() // a second trigger may have stopped the pods since
	}
	t.do(func() { t.checkData(test); t.checkHarm(test, doc, names) })
	if given == ample {
		t.do(func() { t.checkUnhurried(test, doc, names) })
	}
	t.do(func() {
		if t.lag = t.cost + time.Millisecond; t.forgets { // without its journal, an agent asks for the turn anew
			t.lag += t.waitedAgain
		}
	})
	test.Logf("%s within %s: %q", doc.Shutdown.Outcome, given, names)
}

func isAPIFault(name string) bool { return strings.HasPrefix(name, "the API server") }

// ample is a budget that no trial needs.
const ample = 30 * time.Minute

// checkUnhurried holds the agent to what the checker has to take its word for: that it
// cuts no pod's time short, and leaves none running, without a reason.
func (t *trial) checkUnhurried(test *testing.T, doc api.Document, faults []string) {
	if slices.Contains(faults, "StopContainer hangs") || slices.Contains(faults, "it is called off") {
		return
	}
	for _, pod := range t.started {
		if pod.Name != "late" {
			assert.True(test, t.stopped[pod.Name], pod.Name)
			assert.False(test, t.limitAt[pod.Name].Before(t.startAt[pod.Name].Add(podspec.Grace(pod))), pod.Name)
		}
	}
	assert.Equal(test, api.Complete, doc.Shutdown.Outcome)
}

const dataPath = "/data"

// checkData holds the agent to its promise to keep what a plain reboot would.
func (t *trial) checkData(test *testing.T) {
	for _, pod := range t.started {
		if mounts := pod.Spec.Containers[0].VolumeMounts; len(mounts) > 0 && mounts[0].MountPath == dataPath {
			for _, call := range []string{"evict ", "terminate ", "delete "} {
				assert.NotContains(test, t.calls, call+pod.Name, "it has data on the node")
			}
		}
	}
}

// checkHarm holds the agent to its promise to own up to what the containers and their clients saw.
func (t *trial) checkHarm(test *testing.T, doc api.Document, faults []string) {
	if t.forgets || slices.Contains(faults, "it is called off") {
		return // doc is then the report of only a part
	}
	reported := func(pod *corev1.Pod, ids ...api.HarmID) bool {
		return slices.ContainsFunc(doc.Shutdown.Harm, func(h api.Harm) bool { return h.Pod == pod.Name && slices.Contains(ids, h.ID) })
	}
	for _, pod := range t.started {
		began := t.startAt[pod.Name]
		if began.IsZero() || pod.Name == "late" {
			continue
		}
		if slices.ContainsFunc(actors.EmbeddedLog(&t.runtime, pod.Name).Events(t.t0), func(e ordering.Event) bool { return e.Killed }) {
			assert.True(test, reported(pod, api.HarmKilled, api.HarmLeftRunning), "%s was killed", pod.Name)
		}
		at, replaced := t.replacedAt[pod.Name]
		if len(pod.Spec.Containers[0].Ports) > 0 && (!replaced || began.Before(at.Add(t.startup))) && !slices.ContainsFunc(faults, isAPIFault) {
			assert.True(test, reported(pod, api.HarmOutage), "%s stopped as the last of its Service", pod.Name)
		}
	}
}

// longestRestart is what a lost journal may cost a pod. It is withdrawn and settles
// again, its grace period begins anew, and a hook that went unseen gets half of one.
const longestRestart = (5 + 2 + 25 + 13) * time.Second

// outage is the time between two lives of the agent.
func (t *trial) outage() {
	down := t.upTo(3 * time.Second)
	if t.cost += down + 5*time.Second + 8*t.planned.apiTakes; t.forgets {
		t.cost += longestRestart
	}
	time.Sleep(down)
	for _, happen := range t.between {
		happen()
	}
}

// later has something happen in the course of the shutdown.
func (t *trial) later(happen func()) {
	after := t.upTo(pick(t.dice, 3*time.Second, 15*time.Second))
	t.timers.Go(func() {
		time.Sleep(after)
		happen()
	})
}

func (t *trial) present() (m *Manager) {
	t.do(func() { m = t.manager })
	return m
}

// secondRuns reports whether a second trigger came after a cancellation, and so began a
// shutdown of its own with an hour's budget.
func (t *trial) secondRuns() bool {
	r := t.present().Current()
	return r != nil && r.Status().Cause == api.SystemStop && r.Now() < time.Hour
}

func (t *trial) fenceNoted() bool {
	var l *life
	var m *Manager
	t.do(func() { l, m = t.life, t.manager })
	r := m.Current()
	return r != nil && r.Status().Done(api.Fence) && !l.dead.Load()
}

func (t *trial) kill() { t.planned.killAt = append(t.planned.killAt, 1+t.IntN(pick(t.dice, 100, 400))) }

// damage kills the agent, and has it find its files truncated, or of a later release.
func (t *trial) damage() {
	t.kill()
	t.forgets = true
	t.between = append(t.between, func() {
		paths, _ := filepath.Glob(filepath.Join(t.settings.StateDir, "*.json"))
		for _, path := range append(paths, string(journal.FileIn(t.settings.RunDir))) {
			if data, err := os.ReadFile(path); err == nil {
				data = pick(t.dice, data[:t.IntN(len(data)+1)], bytes.ReplaceAll(data, []byte(`"version":1`), []byte(`"version":2`)))
				require.NoError(t.t, os.WriteFile(path, data, 0o600))
			}
		}
	})
}
