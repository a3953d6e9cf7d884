package render

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
)

func TestARollIsDrawnAsItGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &resource.Roll{ObjectMeta: metav1.ObjectMeta{Name: "kernel"}, Status: resource.RollStatus{
			Phase: resource.RollRunning, ExpectedEnd: new(metav1.NewTime(time.Now().Add(10 * time.Minute))), Nodes: []resource.RolledNode{
				{Name: "n1", State: resource.NodeDone, Seconds: 312, Harm: []api.HarmID{api.HarmKilled}},
				{Name: "n2", State: resource.NodePassedOver, Message: "shop/db-0: It has \x1b[2J.", Findings: []string{"service-outage"}},
				{Name: "n3", State: resource.NodePending},
				{Name: "n4", State: resource.NodeRebooting, Stage: api.StagePreparing, Message: "Pod a/b is left to finish.", Order: &resource.Order{GivenAt: metav1.NewTime(time.Now().Add(-time.Minute))}},
			},
		}}
		var summary, stream, terminal strings.Builder
		require.NoError(t, Roll(&summary, r))
		assert.Equal(t, `NODE  STATE       TIME     HARM
n1    Done        5m12s    killed
n2    PassedOver  -        -
  shop/db-0: It has \x1b[2J. (service-outage)
n4    Preparing   1m       -
  Pod a/b is left to finish.
and 1 more pending

Roll kernel is Running. 1 of 4 nodes rebooted. It has about 10m left.
For the details of a node's harm, run: winddown report --node n1
For a finding's remedy, run: winddown check --node n2
`, summary.String())

		views := []*LiveRoll{NewLiveRoll(&stream, 0), NewLiveRoll(&terminal, 24)}
		for range 3 {
			for _, view := range views {
				require.NoError(t, view.Update(r, false))
			}
		}
		for text, want := range map[string][]int{"n1: Done after 5m12s. Harm: killed.": {1, 1}, "Pod a/b is left to finish.": {1, 3}, "about 10m left": {1, 3}, "\x1b[J": {0, 2}} {
			got := []int{strings.Count(stream.String(), text), strings.Count(terminal.String(), text)}
			assert.Equal(t, want, got, text)
		}
	})
}
