package inventory

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestRootIgnoresAManifestWhileOthersCanWriteIt(t *testing.T) {
	dir, files := t.TempDir(), staticFiles{log: zap.NewNop()}
	require.NoError(t, os.WriteFile(dir+"/a.yaml", []byte("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a}]}}"), 0o600))
	require.Len(t, files.read(dir), 1)
	require.NoError(t, os.Chmod(dir, 0o777))
	assert.Equal(t, os.Geteuid() == 0, len(files.read(dir)) == 0)
	require.NoError(t, os.Chmod(dir, 0o755))
	assert.Len(t, files.read(dir), 1)
}
