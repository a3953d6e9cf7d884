package cluster

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
)

func TestAReportIsWrittenOnlyIfItIsNews(t *testing.T) {
	patches := make(chan string, 3)
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPatch {
			patches <- string(body)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"metadata": {"resourceVersion": "7", "annotations": {%q: "present"}}}`, api.ReportAnnotation)
	})
	for text, keep := range map[string]bool{"present": false, "stale": true, "news": false} {
		require.NoError(t, c.WriteReport(t.Context(), text, func(present string) bool { return keep && present == "present" }))
	}
	require.Len(t, patches, 1)
	assert.JSONEq(t, `{"metadata": {"resourceVersion": "7", "annotations": {"winddown.dev/last-shutdown": "news"}}, "spec": {}}`, <-patches)
}

func TestAnEventWithAnIDIsWrittenOnce(t *testing.T) {
	var mu sync.Mutex
	names := map[string]bool{}
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		name := regexp.MustCompile(`web\.[0-9a-f]{16}`).FindString(string(body))
		mu.Lock()
		defer mu.Unlock()
		if w.Header().Set("Content-Type", "application/json"); names[name] {
			w.WriteHeader(http.StatusConflict)
			fmt.Fprint(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "AlreadyExists", "code": 409}`)
			return
		}
		names[name] = true
		fmt.Fprint(w, "{}")
	})
	for _, id := range []string{"a", "a", "b", "", ""} {
		require.NoError(t, c.WriteEvent(t.Context(), kube.Event{Pod: webPod, ID: id}))
	}
	assert.Len(t, names, 4)
}
