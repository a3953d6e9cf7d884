package manifest_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/examples"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/manifest"
)

// Whatever is read has to be planned, and whatever is refused has to be named.
func FuzzLoad(f *testing.F) {
	f.Add([]byte(examples.Node))
	f.Add([]byte(`{kind: Pod, apiVersion: v1, metadata: {name: a, annotations: {exit-after.winddown.dev/a: 2562047h, prestop-takes.winddown.dev/a: never}},
  spec: {terminationGracePeriodSeconds: 9223372036854775807, containers: [{name: a, lifecycle: {preStop: {sleep: {seconds: -1}}}}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		set, err := manifest.Load(manifest.Input{Paths: []string{"-"}, Stdin: bytes.NewReader(text)})
		if err != nil {
			require.Contains(t, err.Error(), "stdin")
			return
		}
		for _, p := range plan.Delete(set.Specs(), 0).Predict().Pods {
			for _, c := range p.Containers {
				require.LessOrEqual(t, *c.SignalAt, *c.EndAt)
				require.LessOrEqual(t, *c.EndAt, *c.KillAt)
				require.GreaterOrEqual(t, float64(*c.SignalAt), 0.0)
			}
		}
	})
}
