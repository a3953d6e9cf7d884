package agent

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/doctor"
)

// testDaemon observes a node whose runtime, bus and API server are all missing.
type testDaemon struct {
	Daemon
	Client Client
}

func newTestDaemon(t *testing.T) testDaemon {
	for _, name := range []string{"NOTIFY_SOCKET", "WINDDOWN_MODE", "WINDDOWN_POD_UID"} {
		t.Setenv(name, "")
	}
	t.Chdir(t.TempDir()) // for a socket's path to be short
	t.Setenv("KUBECONFIG", "no-kubeconfig")
	t.Setenv("CONTAINER_RUNTIME_ENDPOINT", "no-runtime")
	settings, flags := config.New(), pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.Bind(flags)
	require.NoError(t, flags.Parse([]string{"--state-dir=state", "--run-dir=run", "--bus-address=unix:path=no-bus", "--pod-manifest-path=no-pods"}))
	return testDaemon{
		Daemon{Source: config.Source{Flags: settings, Path: "config.yaml"}, NewLog: func(string) (*zap.Logger, error) { return zap.NewNop(), nil }},
		Client{RunDir: "run"},
	}
}

func writeConfig(t *testing.T, listen, rest string) {
	require.NoError(t, os.WriteFile("config.yaml", fmt.Appendf(nil, "listen: %s\n%s", listen, rest), 0o600))
}

// run returns once the agent answers. stop ends it.
func (d testDaemon) run(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- d.Run(ctx) }()
	for _, err := d.Client.Describe(ctx); err != nil; _, err = d.Client.Describe(ctx) {
		select {
		case err := <-result:
			require.FailNow(t, "the daemon has ended", "%v", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return func() {
		cancel()
		assert.NoError(t, <-result)
	}
}

func (d testDaemon) describe(t *testing.T) doctor.Agent {
	self, err := d.Client.Describe(t.Context())
	require.NoError(t, err)
	return self
}

func TestBadSettingsAreRefusedAndTheLastValidOnesStay(t *testing.T) {
	const anyPort = "127.0.0.1:0"
	taken, err := net.Listen("tcp", anyPort)
	require.NoError(t, err)
	defer taken.Close()
	garbled := filepath.Join(t.TempDir(), "garbled")
	require.NoError(t, os.WriteFile(garbled, []byte("{"), 0o600))

	for name, bad := range map[string]struct{ listen, rest, want string }{
		"a typo":           {anyPort, "budget: 3m\nsetle: 1s", "config.yaml:3: setle: no such setting"},
		"no YAML":          {anyPort, "{", "config.yaml:"},
		"a bad kubeconfig": {anyPort, "kubeconfig: " + garbled, "kubeconfig " + garbled},
		"a bad runtime":    {anyPort, "runtimeEndpoint: tcp://runtime", "only unix sockets"},
		"a port in use":    {taken.Addr().String(), "", "address already in use"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newTestDaemon(t)
			writeConfig(t, bad.listen, bad.rest)
			require.ErrorContains(t, d.Run(t.Context()), bad.want, "there is nothing to fall back on")

			writeConfig(t, anyPort, "budget: 1m")
			stop := d.run(t)
			writeConfig(t, bad.listen, bad.rest)
			assert.ErrorContains(t, d.Client.Reload(t.Context()), bad.want)
			assert.Equal(t, time.Minute, d.describe(t).Budget)
			stop()

			defer d.run(t)()
			assert.Equal(t, time.Minute, d.describe(t).Budget)
			assert.Contains(t, d.describe(t).Refused, bad.want)

			writeConfig(t, anyPort, "budget: 5m")
			require.NoError(t, d.Client.Reload(t.Context()))
			assert.Equal(t, doctor.Agent{Mode: config.Observe, Budget: 5 * time.Minute}, d.describe(t))
		})
	}
}
