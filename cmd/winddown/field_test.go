package main

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
)

// TestFieldCases runs inputs that were written after public reports and manifests. Their outcomes are model-labelled.
func TestFieldCases(t *testing.T) {
	cases := map[string]func(t *testing.T, path string){
		"pid1-npm.yaml":                 finds("signal-ignored"),
		"pid1-sourced-script.yaml":      finds("signal-ignored"),
		"drain-istio.yaml":              finds("drain-exceeds-grace"),
		"drain-gunicorn.yaml":           finds("drain-exceeds-grace"),
		"budget-blocks.yaml":            finds("disruption-budget-blocks"),
		"slow-load-balancer.yaml":       finds("traffic-race"),
		"hook-without-a-shell.yaml":     finds("prestop-binary-missing"),
		"hook-does-not-wait.yaml":       finds("prestop-does-not-wait"),
		"hook-outlasts-app.yaml":        finds("prestop-outlasts-app"),
		"injected-job.yaml":             finds("legacy-sidecar"),
		"spot-deadline.yaml":            finds("grace-cut-by-node", "--trigger=winddown", "--budget=15m", "--deadline=120s"),
		"hook-sh-without-c.yaml":        finds("prestop-cannot-run"),
		"hook-syntax-error.yaml":        finds("prestop-cannot-run"),
		"hook-unexpanded-variable.yaml": finds("prestop-variable-not-expanded"),
		"hook-in-old-sql-proxy.yaml":    finds("prestop-binary-missing"),
		"fine-exporter.yaml":            finds(""),
		"fine-metrics-service.yaml":     finds(""),
		"fine-bare-pod.yaml":            finds(""),
		"fine-patched":                  func(t *testing.T, path string) { finds("")(t, path); finds("", "-R")(t, path) },
		"fine-short-job.yaml":           finds(""),
		"fine-gateway.yaml":             finds(""),
		"storage-longhorn.yaml":         serverStopsAfterClient,
		"storage-mountpoint.yaml":       serverStopsAfterClient,
		"storage-rook.yaml":             serverStopsAfterClient,
		"k3s-root":                      dropInTurnsShutdownOff,
	}
	paths, err := filepath.Glob("testdata/field/*")
	require.NoError(t, err)
	require.Len(t, paths, len(cases))
	for name, check := range cases {
		t.Run(name, func(t *testing.T) { check(t, "testdata/field/"+name) })
	}
}

// finds expects that finding and no other.
func finds(id string, args ...string) func(*testing.T, string) {
	return func(t *testing.T, path string) {
		var ids []string
		for _, f := range planOf(t, append(args, "-f", path)...).Findings {
			assert.NotEqual(t, api.Note, f.Severity)
			ids = append(ids, f.ID)
		}
		assert.Equal(t, id, strings.Join(ids, " "))
	}
}

func serverStopsAfterClient(t *testing.T, path string) {
	pods := planOf(t, "--trigger=winddown", "-f", path).Pods
	require.Len(t, pods, 2)
	client, server := pods[0], pods[1]
	assert.True(t, server.AfterVolumes)
	assert.GreaterOrEqual(t, server.StartAt, client.Seconds)
}

func dropInTurnsShutdownOff(t *testing.T, path string) {
	var out bytes.Buffer
	cmd := doctorCommand()
	cmd.SetOut(&out)
	cmd.SetArgs([]string{"--root", path, "-o", "json", "--fail-on", "never"})
	require.NoError(t, cmd.Execute())
	var diagnosis api.Diagnosis
	require.NoError(t, json.Unmarshal(out.Bytes(), &diagnosis))
	require.Len(t, diagnosis.Findings, 1)
	assert.Equal(t, "inhibit-delay-too-low", diagnosis.Findings[0].ID)
	assert.Contains(t, diagnosis.Findings[0].File, "unattended-upgrades-logind-maxdelay.conf")
	assert.Contains(t, diagnosis.Findings[0].Remedy, "systemctl restart k3s")
}
