package runtime

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDiscover(t *testing.T) {
	t.Chdir(t.TempDir())
	listen := func(path string) {
		l, err := net.Listen("unix", path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = l.Close() })
	}
	find := func() string {
		endpoint, err := discover("crictl.yaml", []string{"a", "link", "b"})
		if err != nil {
			return err.Error()
		}
		return endpoint
	}

	assert.Contains(t, find(), "no container runtime at a, link, b")
	listen("a")
	require.NoError(t, os.Symlink("a", "link"))
	assert.Equal(t, "unix://a", find())
	listen("b")
	assert.Contains(t, find(), "several container runtimes, at a and b")
	require.NoError(t, os.WriteFile("crictl.yaml", []byte("runtime-endpoint: unix:///c"), 0o600))
	assert.Equal(t, "unix:///c", find())

	t.Setenv("CONTAINER_RUNTIME_ENDPOINT", "env")
	for flag, want := range map[string]string{"": "env", "flag": "flag"} {
		endpoint, err := Discover(flag)
		require.NoError(t, err)
		assert.Equal(t, want, endpoint)
	}
}
