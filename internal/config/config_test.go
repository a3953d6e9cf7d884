package config

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/test/actors"
)

func load(t *testing.T, text string, args ...string) (*Settings, error) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("c", []byte(text), 0o600))
	s, flags := New(), pflag.NewFlagSet("", pflag.ContinueOnError)
	s.Bind(flags)
	require.NoError(t, flags.Parse(args))
	return s, s.Load("c")
}

func TestFlagsWinOverTheFileAndTheFileOverTheUnit(t *testing.T) {
	t.Setenv("WINDDOWN_MODE", Enforce)
	s, err := load(t, "mode: observe\nbudget: 90s\nsettle: 5s\nnodeName: a\nstate-dir: /b\nexecProbes: yes", "--settle=0s")
	require.NoError(t, err)
	assert.Equal(t, Observe, s.Mode)
	assert.Equal(t, 90*time.Second, s.Policy.Budget)
	assert.Zero(t, s.Policy.Settle)
	assert.Equal(t, []string{"a", "/b"}, []string{s.Identity.NodeName, s.StateDir})
	assert.True(t, s.ExecProbes)
}

func TestTheMostSpecificWaveTakesAPod(t *testing.T) {
	s, err := load(t, `waves:
- {name: rest}
- {name: agents, classes: [daemonsets]}
- {name: ingress, selector: "app in (ingress)", settle: 15s}`)
	require.NoError(t, err)
	pods := []*corev1.Pod{actors.Pod("web", 1), actors.OwnedBy("DaemonSet", actors.Pod("logs", 1)), actors.OwnedBy("DaemonSet", actors.Pod("ingress", 1))}
	for i, n := range graph.New(graph.FromSpecs(pods), s.Policy).Nodes {
		assert.Equal(t, i, n.Wave)
		assert.Equal(t, []time.Duration{2 * time.Second, 2 * time.Second, 15 * time.Second}[i], n.Settle)
	}

	published, err := json.Marshal(s.Publish())
	require.NoError(t, err)
	elsewhere, err := Source{Flags: New()}.ReadText("annotation", string(published))
	require.NoError(t, err)
	assert.Equal(t, s.Policy, elsewhere.Policy)
}

func TestAnInvalidFileNamesTheField(t *testing.T) {
	for text, want := range map[string]string{
		"mode: enforce\nbudgte: 1m":                 "c:2: budgte: no such setting",
		"mode: enforcing":                           `c:1: mode: want one of observe, enforce, found "enforcing"`,
		"budget: 120":                               "c:1: budget: want a duration",
		"settle: -1s":                               "c:1: settle: want a duration",
		"listen: 9775":                              "c:1: listen: want host:port",
		"expose: maybe":                             "c:1: expose: want a bool",
		"mode: [enforce]":                           "c:1: mode: want a single value",
		"mode: observe\nmode: enforce":              `c:2: "mode" is given twice`,
		"waves: [{reserve: 1s}]":                    "c:1: waves[0].name: a wave needs a name",
		"waves: [{name: a}, {name: a}]":             `c:1: waves[1].name: "a" is used twice`,
		"waves: [{name: a, class: x}]":              "c:1: waves[0].class: no such field",
		"waves: [{name: a, classes: [etcd, pets]}]": "c:1: waves[0].classes[1]: want one of",
		"waves: [{name: a, namespaces: []}]":        "c:1: waves[0].namespaces: want a list",
		"waves: [{name: a, selector: {app: db}}]":   "c:1: waves[0].selector: want a label selector",
		"waves: [{name: a, classes: [workloads]}]":  `c:1: waves: none takes all of the class "volumes"`,
	} {
		_, err := load(t, text, "--budget=1m")
		assert.ErrorContains(t, err, want)
	}
}
