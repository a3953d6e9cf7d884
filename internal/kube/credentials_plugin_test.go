package kube

import (
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	clientcmd "k8s.io/client-go/tools/clientcmd/api"
)

func TestACallUsesTheCredentialsThatWereFetchedAhead(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	runs := t.TempDir() + "/runs"
	const version = "client.authentication.k8s.io/v1"
	config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, ExecProvider: &clientcmd.ExecConfig{
		APIVersion: version, InteractiveMode: clientcmd.NeverExecInteractiveMode, Command: "sh",
		Args: []string{"-c", `echo run >>"$0"; echo '{"apiVersion": "` + version + `", "kind": "ExecCredential", "status": {"token": "secret"}}'`, runs},
	}}
	require.NoError(t, awaitPlugin(t.Context(), config))
	require.FileExists(t, runs)
	_, err := ask(t.Context(), config, http.MethodGet, "/", "", &struct{}{})
	require.NoError(t, err)
	text, _ := os.ReadFile(runs)
	assert.Equal(t, "run\n", string(text))
}

func TestASlowPluginIsWaitedForAndAHungOneOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &plugin{fetch: func() error { time.Sleep(3 * callTimeout); return nil }}
		require.NoError(t, slow.await(t.Context()))

		var hang sync.WaitGroup
		hang.Add(1)
		defer hang.Done()
		hung, began := &plugin{fetch: func() error { hang.Wait(); return nil }}, time.Now()
		for range 3 {
			require.ErrorIs(t, hung.await(t.Context()), ErrSlow)
		}
		assert.Equal(t, pluginTimeout, time.Since(began))
	})
}
