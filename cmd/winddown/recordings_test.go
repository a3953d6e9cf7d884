package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
)

type experiment struct {
	Args             []string
	ToleranceSeconds float64
	Runs             []struct {
		// Pods has what each container observed, by pod and container.
		Pods map[string]map[string]actors.Observed
	}
}

func TestRecordings(t *testing.T) {
	paths, err := filepath.Glob("testdata/recordings/*/observed.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Chdir(filepath.Dir(path))
			data, err := os.ReadFile("observed.json")
			require.NoError(t, err)
			var want experiment
			require.NoError(t, json.Unmarshal(data, &want))

			plan := steadyPlan(t, "pods.yaml", want.Args)
			for _, run := range want.Runs {
				require.Len(t, plan.Pods, len(run.Pods))
				for _, pod := range plan.Pods {
					assertPlanned(t, pod, run.Pods[pod.Name], want.ToleranceSeconds)
				}
			}
		})
	}
}

// "make matrix RECORD=1" writes these recordings.
func TestRecordingsOfEachKubelet(t *testing.T) {
	paths, err := filepath.Glob("testdata/kubelets/*.jsonl")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	input := filepath.Join(t.TempDir(), "pod.json")
	for _, path := range paths {
		for _, r := range actors.ReadRecordings(t, path) {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".jsonl")+"/"+r.Pod.Name, func(t *testing.T) {
				pod, err := json.Marshal(r.Pod)
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(input, pod, 0o600))
				assertPlanned(t, steadyPlan(t, input, r.Args).Pods[0], r.Containers, actors.Tolerance.Seconds())
			})
		}
	}
}

func steadyPlan(t *testing.T, file string, args []string) api.Document {
	args = append([]string{"-f", file}, args...)
	first := planJSON(t, args...)
	require.Equal(t, first, planJSON(t, args...), "the same input gives the same plan")
	return planOf(t, args...)
}

func assertPlanned(t *testing.T, pod api.Pod, observed map[string]actors.Observed, tolerance float64) {
	require.Len(t, pod.Containers, len(observed))
	for _, c := range pod.Containers {
		require.Contains(t, observed, c.Name)
		seen := observed[c.Name]
		assert.Equal(t, seen.Killed, c.Killed, c.Name)
		assert.InDelta(t, seen.SignalAt, float64(*c.SignalAt), tolerance, c.Name)
		assert.InDelta(t, seen.EndAt, float64(*c.EndAt), tolerance, c.Name)
		if seen.PreStopAt != nil && assert.NotNil(t, c.PreStop, c.Name) {
			assert.InDelta(t, *seen.PreStopAt, float64(c.PreStop.Start), tolerance, c.Name)
		}
	}
}
