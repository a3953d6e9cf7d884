package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Whatever is accepted has to be a policy that can be carried out.
func FuzzLoad(f *testing.F) {
	example, err := os.ReadFile("../../examples/config.yaml")
	require.NoError(f, err)
	f.Add(example)
	f.Add([]byte("{mode: enforce, expose: yes, signalPath: cri, budget: 24h, waves: [{name: a, classes: [etcd], settle: 0s}, {name: b, selector: 'a in (b)'}, {name: c}]}"))
	path := filepath.Join(f.TempDir(), "config.yaml")
	f.Fuzz(func(t *testing.T, text []byte) {
		require.NoError(t, os.WriteFile(path, text, 0o600))
		s := New()
		if err := s.Load(path); err != nil {
			require.Contains(t, err.Error(), path)
			return
		}
		_, uncovered := s.Policy.Uncovered()
		require.False(t, uncovered)
		require.GreaterOrEqual(t, s.Policy.Budget, time.Second)
		require.LessOrEqual(t, max(s.Policy.Budget, s.Policy.Settle), Longest)
	})
}
