package history

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// End is when a container was seen to end, counted from its pod's deletion.
type End struct {
	After    time.Duration
	ExitCode int32
}

// Measure works out how the containers of a deleted pod spent their time. The
// runtime shows only their ends, so the model says when each was signalled.
func Measure(pod *corev1.Pod, ends map[string]End) []Termination {
	graph := podspec.Graph(pod, 0)
	var measured []Termination
	for c, role := range podspec.Containers(pod) {
		end, seen := ends[c.Name]
		if !seen {
			continue
		}
		t := Termination{Container: c.Name, Role: role, Took: end.After, At: time.Now().UTC().Truncate(time.Second)}
		t.Killed = end.ExitCode == runtime.ExitKilled && end.After > graph.Grace-time.Second
		// If neither the hook's length nor the exit time is known, how they share
		// the time makes no difference to the end.
		hook := podspec.HookLength(pod, c)
		if exit, declared := podspec.DeclaredExit(pod, c); declared && hook.Assumed && role != ordering.Sidecar && !t.Killed {
			hook.Duration = max(0, end.After-exit.Duration).Round(10 * time.Millisecond)
		}
		t.Hook = min(hook.Duration, graph.Grace, end.After)
		signal := t.Hook
		if role == ordering.Sidecar {
			signal = max(signal, min(freedAt(graph, c.Name, ends), graph.Grace))
		}
		t.Exit = max(0, end.After-signal).Round(10 * time.Millisecond)
		measured = append(measured, t)
	}
	return measured
}

// freedAt is when the last of the containers ended that a sidecar waits for.
func freedAt(graph ordering.Pod, sidecar string, ends map[string]End) (at time.Duration) {
	for _, e := range ordering.Simulate(graph) {
		if e.Container == sidecar {
			for _, name := range e.For {
				at = max(at, ends[name].After)
			}
		}
	}
	return at
}

// Teaches reports whether t says how its container stops in general. One that was
// killed with less time than usual may have needed only a little more.
func (t Termination) Teaches(pod *corev1.Pod) bool {
	return !t.Killed || (podspec.Graph(pod, 0).Grace >= podspec.Grace(pod) && (t.Role != ordering.Sidecar || t.Exit > ordering.MinStopTimeout+time.Second))
}
