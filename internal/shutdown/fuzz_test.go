package shutdown

import (
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/render"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
)

// Whatever is in its files, an agent has to start, and a report has to be drawn or refused.
func FuzzState(f *testing.F) {
	for _, name := range []string{"journal.jsonl", "report.json"} {
		data, err := os.ReadFile("testdata/v1/" + name)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Add([]byte(`{"version":1,"data":{"begin":{},"pod":"a","admit":[{"uid":"a","containers":[{"name":"a","killed":true,"waitsFor":["b"]}]}]}}`))
	settings := Settings{Enforce: true, RunDir: memoryDir(f), Log: zap.NewNop()}
	host := Host{Containers: podstop.NewContainers(nil, settings.RunDir, settings.Log)}
	f.Fuzz(func(t *testing.T, data []byte) {
		require.NoError(t, os.RemoveAll(settings.RunDir))
		require.NoError(t, os.Mkdir(settings.RunDir, 0o700))
		for _, path := range []string{string(journal.FileIn(settings.RunDir)), string(LastReport(settings.RunDir))} {
			require.NoError(t, os.WriteFile(path, data, 0o600))
		}
		if r := NewManager(host, settings).Current(); r != nil {
			require.NotEmpty(t, r.Status().Outcome)
			require.NoError(t, render.Text(io.Discard, r.Report()))
		}
		if doc, err := LastReport(settings.RunDir).Load(); err == nil {
			require.NoError(t, render.Text(io.Discard, doc))
		}
	})
}
