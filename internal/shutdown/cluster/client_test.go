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

	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/nodespec"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Cluster {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL), 0o600))
	return New(kube.New(func() kubelet.Identity { return kubelet.Identity{NodeName: "n1", Kubeconfig: path} }))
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
	ctx, pod := t.Context(), webPod
	err := c.MarkNotReady(ctx, pod, false)
	require.ErrorIs(t, err, kube.ErrUnreachable)
	require.ErrorIs(t, err, kube.ErrSlow)

	answers.Store(true)
	err = c.MarkNotReady(ctx, pod, false)
	require.ErrorIs(t, err, kube.ErrUnreachable, "it is not asked again")
	require.ErrorIs(t, err, kube.ErrSlow)
	require.NoError(t, c.RenewLease(ctx))
	assert.NoError(t, c.MarkNotReady(ctx, pod, false), "the Lease's renewal found it back")
}

func TestOneCallThatHangsDoesNotCondemnTheOthers(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodDelete {
			<-r.Context().Done()
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	})
	pod := webPod
	require.ErrorIs(t, c.Delete(t.Context(), pod), kube.ErrSlow)
	assert.NoError(t, c.MarkNotReady(t.Context(), pod, false))
}

func TestABrokenConnectionIsNotSlow(t *testing.T) {
	c := clientOf(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	err := c.Delete(t.Context(), webPod)
	require.ErrorIs(t, err, kube.ErrUnreachable)
	assert.NotErrorIs(t, err, kube.ErrSlow)
}

func TestARefusalIsAnAnswer(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	err := c.Delete(t.Context(), webPod)
	require.Error(t, err)
	assert.NotErrorIs(t, err, kube.ErrUnreachable)
}

func TestAPassingRefusalIsTriedAgain(t *testing.T) {
	for code, passes := range map[int]bool{http.StatusConflict: true, http.StatusTooManyRequests: true, http.StatusInternalServerError: true, http.StatusForbidden: false} {
		var writes atomic.Int32
		c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.Method != http.MethodGet && writes.Add(1)%2 == 1 {
				w.WriteHeader(code)
				fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d}`, code)
				return
			}
			fmt.Fprint(w, "{}")
		})
		ctx, pod := t.Context(), webPod
		for _, write := range []func() error{
			func() error { _, err := c.Cordon(ctx); return err },
			func() error { return c.MarkNotReady(ctx, pod, true) },
			func() error { return c.Fail(ctx, pod) },
			func() error { return c.Delete(ctx, pod) },
			func() error { return c.WriteReceipt(ctx, nodespec.Receipt{}) },
		} {
			writes.Store(0)
			assert.Equal(t, passes, write() == nil, code)
		}
	}
}

func TestAServerThatOnlyAsksForPatienceIsNotTakenForSilent(t *testing.T) {
	var patient atomic.Bool
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); !patient.Load() {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, "{}")
	})
	require.Error(t, c.Fail(t.Context(), webPod))
	patient.Store(true)
	assert.NoError(t, c.Fail(t.Context(), webPod))
}

var webPod = kube.Ref{Namespace: "shop", Name: "web", UID: "uid"}
