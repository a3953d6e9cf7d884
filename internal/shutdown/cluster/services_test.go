package cluster

import (
	"fmt"
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAWithdrawalIsConfirmedByTheEndpointsOfThePodsServices(t *testing.T) {
	var reads atomic.Int32
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch path.Base(r.URL.Path) {
		case "services":
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}}}, {"metadata": {"name": "other"}, "spec": {"selector": {"app": "other"}}},
				{"metadata": {"name": "peers"}, "spec": {"selector": {"app": "web"}, "publishNotReadyAddresses": true}}]}`)
		case "web":
			list := map[bool]string{false: "addresses", true: "notReadyAddresses"}[reads.Add(1) >= 3]
			fmt.Fprintf(w, `{"subsets": [{%q: [{"nodeName": "n1", "targetRef": {"uid": "uid"}}]}]}`, list)
		default:
			assert.Fail(t, "it has nothing to tell", r.URL.Path)
		}
	})
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "web"}}}
	require.NoError(t, c.AwaitUnlisted(t.Context(), pod, "uid"))
	assert.EqualValues(t, 3, reads.Load())
}

func TestARefusalToShowAnswersMeansThatNoControllerIsInstalled(t *testing.T) {
	for _, code := range []int{http.StatusForbidden, http.StatusNotFound} {
		c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "GET metadata.name=n1", r.Method+" "+r.FormValue("fieldSelector"))
			w.WriteHeader(code)
		})
		_, err := c.Check(t.Context(), false, 0)
		assert.ErrorIs(t, err, ErrNoController)
	}
}
