package cluster

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/kubelet"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL), 0o600))
	return New(func() kubelet.Identity { return kubelet.Identity{NodeName: "n1", Kubeconfig: path} })
}

func TestASilentServerIsWaitedForOnlyOnce(t *testing.T) {
	var answers atomic.Bool
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if !answers.Load() {
			<-r.Context().Done()
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	})
	ctx, pod := t.Context(), Ref{"shop", "web", "uid"}
	require.ErrorIs(t, c.MarkNotReady(ctx, pod, false), ErrUnreachable)

	answers.Store(true)
	require.ErrorIs(t, c.MarkNotReady(ctx, pod, false), ErrUnreachable, "it is not asked again")
	require.NoError(t, c.RenewLease(ctx))
	assert.NoError(t, c.MarkNotReady(ctx, pod, false), "the Lease's renewal found it back")
}

func TestARefusalIsAnAnswer(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	err := c.Delete(t.Context(), Ref{"shop", "web", "uid"})
	require.Error(t, err)
	assert.NotErrorIs(t, err, ErrUnreachable)
	assert.ErrorContains(t, c.OtherNodeReady(t.Context()), "the optional role")
}
