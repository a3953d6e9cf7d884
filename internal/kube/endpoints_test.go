package kube

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

func TestAWithdrawalIsConfirmedAcrossADroppedWatch(t *testing.T) {
	const slice = `{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": {"name": "web", "resourceVersion": "%d"},
		"endpoints": [{"targetRef": {"uid": "uid"}, "conditions": {"serving": %t}}]}`
	var watches atomic.Int32
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices", r.URL.Path)
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("watch") == "" {
			fmt.Fprintf(w, `{"metadata": {"resourceVersion": "7"}, "items": [`+slice+`]}`, 7, true)
		} else if watches.Add(1) > 1 {
			assert.Equal(t, "7", r.FormValue("resourceVersion"))
			fmt.Fprintf(w, `{"type": "MODIFIED", "object": `+slice+`}`, 8, false)
		}
	})
	remaining, err := c.AwaitUnlisted(t.Context(), "shop", []types.UID{"uid"})
	require.NoError(t, err)
	assert.Empty(t, remaining)
}
