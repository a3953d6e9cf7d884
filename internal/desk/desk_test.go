package desk_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/desk"
	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/test/standin"
)

func TestWithoutANameTheRollThatMattersIsFound(t *testing.T) {
	const complete, halted, queued, scheduled = resource.RollComplete, resource.RollHalted, resource.RollQueued, resource.RollScheduled
	for name, tt := range map[string]struct {
		oldestFirst []resource.RollPhase
		want, err   string
	}{
		"none":                      {err: "the cluster has no roll"},
		"the one that holds others": {oldestFirst: []resource.RollPhase{halted, queued}, want: "roll-0"},
		"the only one that is open": {oldestFirst: []resource.RollPhase{scheduled, complete}, want: "roll-0"},
		"the newest":                {oldestFirst: []resource.RollPhase{complete, complete}, want: "roll-1"},
		"two that wait":             {oldestFirst: []resource.RollPhase{scheduled, scheduled}, err: "2 rolls are waiting"},
	} {
		t.Run(name, func(t *testing.T) {
			var c standin.Cluster
			for i, phase := range tt.oldestFirst {
				created := metav1.Unix(int64(i+1), 0)
				c.Add(&resource.Roll{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("roll-", i), CreationTimestamp: created}, Status: resource.RollStatus{Phase: phase, StartedAt: &created}})
			}
			d, err := desk.New(reader.Query{Kubeconfig: c.Serve(t).Kubeconfig})
			require.NoError(t, err)
			if found, err := d.Find(t.Context(), ""); tt.err != "" {
				assert.ErrorContains(t, err, tt.err)
			} else if assert.NoError(t, err) {
				assert.Equal(t, tt.want, found.Name)
			}
		})
	}
}
