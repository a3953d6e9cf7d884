package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/report"
)

type recording struct {
	Args             []string
	ToleranceSeconds float64
	Runs             []struct {
		// Pods has what each container observed, by pod and container.
		Pods map[string]map[string]struct {
			PreStopAt       *float64
			SignalAt, EndAt float64
			Killed          bool
		}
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
			var want recording
			require.NoError(t, json.Unmarshal(data, &want))

			args := append([]string{"-f", "pods.yaml"}, want.Args...)
			output := planJSON(t, args...)
			require.Equal(t, output, planJSON(t, args...), "the same input gives the same plan")
			var plan report.Document
			require.NoError(t, json.Unmarshal(output, &plan))

			for _, run := range want.Runs {
				require.Len(t, plan.Pods, len(run.Pods))
				for _, pod := range plan.Pods {
					require.Len(t, pod.Containers, len(run.Pods[pod.Name]))
					for _, c := range pod.Containers {
						require.Contains(t, run.Pods[pod.Name], c.Name)
						seen := run.Pods[pod.Name][c.Name]
						assert.Equal(t, seen.Killed, c.Killed, c.Name)
						assert.InDelta(t, seen.SignalAt, float64(*c.SignalAt), want.ToleranceSeconds, c.Name)
						assert.InDelta(t, seen.EndAt, float64(*c.EndAt), want.ToleranceSeconds, c.Name)
						if seen.PreStopAt != nil {
							assert.InDelta(t, *seen.PreStopAt, float64(c.PreStop.Start), want.ToleranceSeconds, c.Name)
						}
					}
				}
			}
		})
	}
}
