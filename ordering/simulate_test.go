package ordering_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/ordering"
)

const (
	s     = time.Second
	ms    = time.Millisecond
	never = ordering.Never
)

type containers = []ordering.Container

func regular(name string, exit time.Duration) ordering.Container {
	return ordering.Container{Name: name, Role: ordering.Main, ExitsAfter: exit}
}

func sidecar(name string, exit time.Duration) ordering.Container {
	return ordering.Container{Name: name, Role: ordering.Sidecar, ExitsAfter: exit}
}

func hooked(c ordering.Container, takes time.Duration) ordering.Container {
	c.HasHook, c.HookTakes = true, takes
	return c
}

func stopped(c ordering.Container) ordering.Container {
	c.Stopped = true
	return c
}

// transcript gives signals and ends, as in "app TERM 0s, app KILL 30s".
func transcript(events []ordering.Event) string {
	var steps []string
	for _, e := range events {
		word := map[ordering.EventKind]string{ordering.Signalled: "TERM", ordering.Ended: "exit", ordering.StopFailed: "failed"}[e.Kind]
		if e.Killed {
			word = "KILL"
		}
		if word != "" {
			steps = append(steps, fmt.Sprint(e.Container, " ", word, " ", e.At))
		}
	}
	return strings.Join(steps, ", ")
}

func TestSimulate(t *testing.T) {
	brokenChain := containers{sidecar("s1", s), stopped(sidecar("s2", s)), sidecar("s3", s), regular("m", 4*s)}
	initialising := containers{sidecar("s1", s), {Name: "i", Role: ordering.Init, ExitsAfter: 3 * s}, stopped(regular("m", s))}
	for name, tt := range map[string]struct {
		pod  ordering.Pod
		want string
	}{
		"an exit at the deadline is no kill": {
			ordering.Pod{Grace: 30 * s, Containers: containers{regular("m", 30*s)}},
			"m TERM 0s, m exit 30s",
		},
		"a hook's time is rounded down": {
			ordering.Pod{Grace: 30 * s, Containers: containers{hooked(regular("m", never), 10900*ms)}},
			"m TERM 10.9s, m KILL 30.9s",
		},
		"a long hook leaves the minimum": {
			ordering.Pod{Grace: 30 * s, Containers: containers{hooked(regular("m", never), 29500*ms)}},
			"m TERM 29.5s, m KILL 31.5s",
		},
		"a hung hook inverts the order": {
			ordering.Pod{Grace: 30 * s, Containers: containers{hooked(sidecar("s1", never), 900*ms), hooked(regular("m", never), never)}},
			"m TERM 30s, s1 TERM 30.9s, m KILL 32s, s1 KILL 32.9s",
		},
		"one second of grace": {
			ordering.Pod{Grace: s, Containers: containers{sidecar("s1", never), regular("m", never)}},
			"m TERM 0s, s1 TERM 1s, m KILL 2s, s1 KILL 3s",
		},
		"a stopped sidecar breaks the kubelet's chain": {
			ordering.Pod{Grace: 30 * s, Order: ordering.Kubelet, Containers: brokenChain},
			"m TERM 0s, m exit 4s, s3 TERM 4s, s1 TERM 4s, s3 exit 5s, s1 exit 5s",
		},
		"a stopped sidecar stalls kubelet 1.29": {
			ordering.Pod{Grace: 30 * s, Order: ordering.Kubelet129, Containers: brokenChain},
			"m TERM 0s, m exit 4s, s3 TERM 4s, s3 exit 5s, s1 TERM 30s, s1 exit 31s",
		},
		"a stopped sidecar leaves the strict chain whole": {
			ordering.Pod{Grace: 30 * s, Containers: brokenChain},
			"m TERM 0s, m exit 4s, s3 TERM 4s, s3 exit 5s, s1 TERM 5s, s1 exit 6s",
		},
		"the kubelet does not wait for an init container": {
			ordering.Pod{Grace: 30 * s, Order: ordering.Kubelet, Containers: initialising},
			"i TERM 0s, s1 TERM 0s, s1 exit 1s, i exit 3s",
		},
		"the strict order waits for an init container": {
			ordering.Pod{Grace: 30 * s, Containers: initialising},
			"i TERM 0s, i exit 3s, s1 TERM 3s, s1 exit 4s",
		},
		"a limit cuts hooks and waits but not the grace": {
			ordering.Pod{Grace: 30 * s, Limit: 5 * s, Containers: containers{sidecar("s1", s), hooked(regular("m", never), never)}},
			"m TERM 5s, s1 TERM 5s, s1 exit 6s, m KILL 30s",
		},
		"a pod under way gets the rest of its hook and grace": {
			ordering.Pod{Grace: 30 * s, Elapsed: 10 * s, Containers: containers{hooked(regular("m", never), 15*s)}},
			"m TERM 5s, m KILL 20s",
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, tt.want, transcript(ordering.Simulate(tt.pod)))
		})
	}
}

func TestKubeletGrace(t *testing.T) {
	var current ordering.KubeletVersion
	assert.Equal(t, 30*s, current.Grace(30*s))
	assert.Equal(t, s, current.Grace(0))
	assert.Equal(t, s, current.Grace(-5*s))
	assert.Equal(t, 60*s, current.Grace(30*s, 60*s), "a longer request is honoured")
	assert.Equal(t, 10*s, current.Grace(30*s, 10*s, 20*s), "a second request cannot lengthen")
	assert.Equal(t, s, current.Grace(30*s, 0))
	assert.Equal(t, 30*s, ordering.KubeletVersion(30).Grace(30*s, 0))
	assert.Equal(t, s, ordering.KubeletVersion(31).Grace(30*s, 0))
}

func podOf(grace time.Duration, cs ...ordering.Container) []ordering.Pod {
	return []ordering.Pod{{Grace: grace, Containers: cs}}
}

func ends(spans []ordering.Span) []time.Duration {
	var times []time.Duration
	for _, span := range spans {
		times = append(times, span.End)
	}
	return times
}

func TestSimulateGroups(t *testing.T) {
	spans := ordering.SimulateGroups([]ordering.Group{
		{Period: 10 * s, Pods: podOf(10*s, regular("early", 3*s))},
		{Period: 10 * s},
		{Period: 5 * s, Pods: podOf(5*s, sidecar("straggler", never), regular("m", never))},
		{Period: 0, Pods: podOf(s, regular("unawaited", never))},
	})
	assert.Equal(t, []time.Duration{3 * s, 3 * s, 8 * s, 8 * s}, ends(spans))
	assert.Equal(t, 7*s, ordering.Length(spans[2].Pods[0]))
}
