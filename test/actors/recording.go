package actors

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Tolerance is how far from its plan a real kubelet's step may be. It is below the
// second by which a mistake in rounding would show.
const Tolerance = 900 * time.Millisecond

// Recording is the stop of one pod by a real kubelet.
type Recording struct {
	// Args are for "winddown plan".
	Args       []string            `json:"args"`
	Containers map[string]Observed `json:"containers"`
	Pod        *corev1.Pod         `json:"pod"`
}

// Observed is what one container logged, in seconds since its pod's stop began.
type Observed struct {
	PreStopAt *float64 `json:"preStopAt,omitempty"`
	SignalAt  float64  `json:"signalAt"`
	EndAt     float64  `json:"endAt"`
	Killed    bool     `json:"killed"`
}

// Record takes the log of a stop that began at t0.
func Record(pod *corev1.Pod, args []string, log Log, t0 time.Time) Recording {
	r := Recording{Args: args, Pod: withoutNoise(pod), Containers: map[string]Observed{}}
	for _, e := range log {
		c, at := r.Containers[e.Container], float64(e.At.Sub(t0).Milliseconds())/1000
		switch e.What {
		case Hook:
			c.PreStopAt = &at
		case Term:
			c.SignalAt = at
		case Exit, Last:
			c.EndAt, c.Killed = at, e.What == Last
		}
		r.Containers[e.Container] = c
	}
	for _, s := range pod.Status.ContainerStatuses {
		if s.State.Terminated != nil { // the end of a Job's work is the cause of the stop, and no part of it
			delete(r.Containers, s.Name)
		}
	}
	return r
}

// withoutNoise drops the IDs, times and defaults that would make up most of a recording.
func withoutNoise(pod *corev1.Pod) *corev1.Pod {
	containers := func(all []corev1.Container) (kept []corev1.Container) {
		for _, c := range all {
			kept = append(kept, corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy, Lifecycle: c.Lifecycle, Ports: c.Ports})
		}
		return kept
	}
	running := func(all []corev1.ContainerStatus) (kept []corev1.ContainerStatus) {
		for _, s := range all {
			if s.State.Running != nil {
				kept = append(kept, corev1.ContainerStatus{Name: s.Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
			}
		}
		return kept
	}
	spec, status := pod.Spec, pod.Status
	kept := &corev1.Pod{
		TypeMeta: pod.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: pod.Labels["app"], Annotations: pod.Annotations},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: spec.TerminationGracePeriodSeconds, RestartPolicy: spec.RestartPolicy,
			InitContainers: containers(spec.InitContainers), Containers: containers(spec.Containers),
		},
		Status: corev1.PodStatus{
			Phase: status.Phase, InitContainerStatuses: running(status.InitContainerStatuses),
			ContainerStatuses: running(status.ContainerStatuses), EphemeralContainerStatuses: running(status.EphemeralContainerStatuses),
		},
	}
	for _, c := range spec.EphemeralContainers {
		kept.Spec.EphemeralContainers = append(kept.Spec.EphemeralContainers, corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: c.Name}})
	}
	return kept
}

// WriteRecordings writes a file with one recording on each line.
func WriteRecordings(tb testing.TB, path string, recordings []Recording) {
	var lines bytes.Buffer
	for _, r := range recordings {
		require.NoError(tb, json.NewEncoder(&lines).Encode(r))
	}
	require.NoError(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(tb, os.WriteFile(path, lines.Bytes(), 0o644))
}

// ReadRecordings reads what [WriteRecordings] wrote.
func ReadRecordings(tb testing.TB, path string) (recordings []Recording) {
	lines, err := os.ReadFile(path)
	require.NoError(tb, err)
	for line := range bytes.Lines(lines) {
		var r Recording
		require.NoError(tb, json.Unmarshal(line, &r), path)
		recordings = append(recordings, r)
	}
	require.NotEmpty(tb, recordings, path)
	return recordings
}
