package cluster

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClearingAVolumeKeepsOneThatWasAddedMeanwhile(t *testing.T) {
	version, inUse := 1, `"a", "b"`
	var patches []string
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodPatch {
			body, _ := io.ReadAll(r.Body)
			if patches = append(patches, r.URL.Path+" "+string(body)); version == 1 {
				version, inUse = 2, `"a", "b", "c"`
				w.WriteHeader(http.StatusConflict)
				return
			}
		}
		fmt.Fprintf(w, `{"kind": "Node", "apiVersion": "v1", "metadata": {"resourceVersion": "%d"}, "status": {"volumesInUse": [%s]}}`, version, inUse)
	})
	cleared, err := c.ClearVolumesInUse(t.Context(), []string{"a"})
	require.NoError(t, err)
	assert.Equal(t, 1, cleared)

	cleared, err = c.ClearVolumesInUse(t.Context(), []string{"never attached"})
	require.NoError(t, err)
	assert.Zero(t, cleared)
	assert.Equal(t, []string{
		`/api/v1/nodes/n1/status {"metadata":{"resourceVersion":"1"},"status":{"volumesInUse":["b"]}}`,
		`/api/v1/nodes/n1/status {"metadata":{"resourceVersion":"2"},"status":{"volumesInUse":["b","c"]}}`,
	}, patches)
}
