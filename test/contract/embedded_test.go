package contract

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/fakecri"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestEmbedded(t *testing.T) {
	for name, plain := range map[string]bool{"events": false, "plain": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, socket := &fakecri.Runtime{PlainCRI: plain}, filepath.Join(t.TempDir(), "s")
			serve := func(t *testing.T) {
				l, err := net.Listen("unix", socket)
				require.NoError(t, err)
				r.Serve(l)
			}
			serve(t)
			defer r.Stop()
			Run(t, Subject{
				Socket: socket,
				Start:  func(_ *testing.T, pod *corev1.Pod) { r.Start(pod) },
				Log:    func(pod string) actors.Log { return actors.EmbeddedLog(r, pod) },
				Restart: func(t *testing.T) {
					r.Stop()
					serve(t)
				},
			})
		})
	}
}
