package config

import (
	"errors"
	"os"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/node/trust"
)

func TestRootActsOnNoSettingsThatOthersCanWrite(t *testing.T) {
	root, dir := os.Geteuid() == 0, t.TempDir()
	src := Source{Flags: New(), Path: dir + "/config.yaml"}
	src.Flags.StateDir = dir
	require.NoError(t, os.WriteFile(src.Path, []byte("kubeletUnit: other"), 0o600))
	s, err := src.Read()
	require.NoError(t, err)
	require.NoError(t, src.Remember(s))

	require.NoError(t, os.Chmod(src.Path, 0o666))
	s, err = src.Read()
	assert.Equal(t, root, errors.Is(err, trust.ErrUntrusted))
	assert.Equal(t, root, s.KubeletUnit == "")
	_, err = src.LastValid()
	require.NoError(t, err)
	require.NoError(t, os.Chmod(string(src.record()), 0o666))
	_, err = src.LastValid()
	assert.Equal(t, root, errors.Is(err, trust.ErrUntrusted))

	src.Flags.Identity.PodUID = "uid"
	_, err = src.Read()
	require.NoError(t, err, "a ConfigMap")

	src.Flags = New()
	src.Flags.Bind(pflag.NewFlagSet("plan", pflag.ContinueOnError), "budget")
	_, err = src.Read()
	assert.NoError(t, err, "a plan")
}
