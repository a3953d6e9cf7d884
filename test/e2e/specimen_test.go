//go:build e2e && conformance

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/test/actors"
)

// The traits that change how a specimen is run.
const (
	job      = "a Job with sidecars, deleted"
	finishes = "a Job with sidecars, left to finish"
)

// specimen is a random pod, and the way it is stopped.
type specimen struct {
	pod       *corev1.Pod
	ephemeral *corev1.Container
	grace     *int64 // of the request
	running   int
	logsHook  map[string]bool
	traits    map[string]bool

	live corev1.Pod
	// input and args are what plan was given.
	input *corev1.Pod
	args  []string
	plan  api.Pod
	t0    time.Time
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// versionCases returns a pod for each rule in which kubelets differ. Under the wrong
// rule, each is off by two seconds or more.
func versionCases() []*specimen {
	sleeps := actors.Pod("sleep-action", 8, actors.Sidecar("side", "0s"), actors.Main("main", "200ms").SleepHook(3))
	forced := actors.Pod("force-delete", 5, actors.Main("main", "never"))
	ordered := actors.Pod("sidecar-order", 8, actors.Sidecar("first", "0s"), actors.Sidecar("second", "2300ms"), actors.Main("main", "2300ms"))

	// An init container that never ends keeps the sidecar after it from starting.
	waits := actors.Pod("unstarted-sidecar", 5, actors.Sidecar("first", "200ms"), actors.Sidecar("second", "0s"), actors.Main("init", "0s"), actors.Main("main", "0s"))
	spec := &waits.Spec
	spec.InitContainers, spec.Containers = slices.Insert(spec.InitContainers, 1, spec.Containers[0]), spec.Containers[1:]

	return []*specimen{{pod: sleeps, running: 2}, {pod: forced, running: 1, grace: new(int64(0))}, {pod: ordered, running: 3}, {pod: waits, running: 2}}
}

// generate passes over pods whose fate hangs on latency, which no plan can know.
func generate(r *rand.Rand, name string, kubelet ordering.KubeletVersion) *specimen {
	for {
		if s := draw(r, name); !s.onAnEdge(kubelet) {
			return s
		}
	}
}

func draw(r *rand.Rand, name string) *specimen {
	s := &specimen{logsHook: map[string]bool{}, traits: map[string]bool{}}
	length := func() string { return pick(r, "0s", "0s", "200ms", "1s", "1200ms", "2300ms", "3100ms", "5s", "never") }
	kind := pick(r, "", "", "", "", job, finishes, "a running init container")
	sidecars, mains := r.IntN(4), 1+r.IntN(2)
	if kind != "" {
		s.traits[kind], sidecars, mains = true, max(1, sidecars), 1
	}

	var cast []actors.Actor
	for i := range sidecars {
		cast = append(cast, s.hooked(r, actors.Sidecar(fmt.Sprint("side", i), length()), length()))
	}
	for i := range mains {
		if a := actors.Main(fmt.Sprint("main", i), length()); kind == finishes {
			cast = append(cast, actors.Main(a.Name, "0s"))
		} else if kind == "" || kind == job {
			cast = append(cast, s.hooked(r, a, length()))
		} else {
			cast = append(cast, a, actors.Main("unstarted", "0s"))
		}
	}
	s.running = sidecars + mains
	debugged := (kind == "" || kind == job) && r.IntN(4) == 0
	if debugged {
		cast, s.running, s.traits["an ephemeral container"] = append(cast, actors.Main("debug", length())), s.running+1, true
	}

	s.pod = actors.Pod(name, pick[int64](r, 0, 1, 3, 5, 5, 8, 8), cast...)
	switch spec := &s.pod.Spec; {
	case debugged:
		s.ephemeral, spec.Containers = &spec.Containers[mains], spec.Containers[:mains:mains]
	case kind != "" && kind != job && kind != finishes:
		spec.InitContainers, spec.Containers = append(spec.InitContainers, spec.Containers[0]), spec.Containers[1:]
	case kind == finishes: // with 0 the kubelet skips their hooks, and finishing is none of plan's triggers
		spec.TerminationGracePeriodSeconds = new(max(1, *spec.TerminationGracePeriodSeconds))
	}
	if kind == job || kind == finishes {
		s.pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if kind != finishes && r.IntN(6) == 0 {
		s.grace, s.traits["a grace period in the request"] = new(pick[int64](r, 1, 2, 6)), true
	}
	return s
}

// hooked gives half of the containers a hook. The API server allows no sleep that is
// longer than the grace period, so onAnEdge passes over those too.
func (s *specimen) hooked(r *rand.Rand, a actors.Actor, takes string) actors.Actor {
	switch r.IntN(14) {
	case 0, 1:
		a, s.logsHook[a.Name] = a.ExecHook(takes), true
	case 2:
		a, s.logsHook[a.Name] = a.Listening(actors.Port+len(s.logsHook)).HTTPHook(takes), true
	case 3:
		a = a.SleepHook(1 + r.Int64N(3))
	case 4:
		a, s.logsHook[a.Name], s.traits["a failing hook"] = a.ExecHook(takes), true, true
		a.Lifecycle.PreStop.Exec.Command = append(a.Lifecycle.PreStop.Exec.Command, "-fail")
	case 5:
		a, s.traits["a failing hook"] = a.ExecHook("0s"), true
		a.Lifecycle.PreStop.Exec.Command[0] = "/no-such-program"
	case 6:
		a, s.traits["a failing hook"] = a.HTTPHook("0s"), true
		a.Lifecycle.PreStop.HTTPGet.Port = intstr.FromInt32(9) // nothing listens there
	}
	return a
}

// onAnEdge reports whether a little latency at each step would change which containers
// are killed, or move a moment across one of the kubelet's whole seconds.
func (s *specimen) onAnEdge(kubelet ordering.KubeletVersion) bool {
	pod := s.pod.DeepCopy()
	if s.ephemeral != nil {
		pod.Spec.Containers = append(pod.Spec.Containers, *s.ephemeral)
	}
	var requests []time.Duration
	if s.grace != nil {
		requests = append(requests, podspec.Seconds(*s.grace))
	}
	exact := podspec.Graph(pod, kubelet, requests...)
	for i, c := range exact.Containers {
		if hook := podspec.PreStop(podspec.Container(pod, c.Name)); hook != nil && hook.Sleep != nil && c.HookTakes > podspec.Grace(pod) {
			return true
		}
		exact.Containers[i].Stopped = c.Name == "unstarted" || (s.traits[finishes] && c.Role == ordering.Main)
		if c.Name == "debug" {
			exact.Containers[i].Role = ordering.Ephemeral
		}
	}
	slow := exact
	slow.Containers = slices.Clone(exact.Containers)
	for i := range slow.Containers {
		for _, d := range []*time.Duration{&slow.Containers[i].HookTakes, &slow.Containers[i].ExitsAfter} {
			*d = min(*d, time.Hour) + 150*time.Millisecond
		}
	}
	late := ordering.Simulate(slow)
	return slices.ContainsFunc(ordering.Simulate(exact), func(e ordering.Event) bool {
		other := late[slices.IndexFunc(late, func(o ordering.Event) bool { return o.Container == e.Container && o.Kind == e.Kind })]
		exits := exact.Containers[slices.IndexFunc(exact.Containers, func(c ordering.Container) bool { return c.Name == e.Container })].ExitsAfter
		outrunsKill := e.Kind == ordering.Signalled && exits > e.Timeout && exits < e.Timeout+500*time.Millisecond
		return outrunsKill || other.Killed != e.Killed || other.At < e.At || other.At > e.At+750*time.Millisecond || other.Timeout != e.Timeout
	})
}
