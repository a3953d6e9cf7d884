package schedule_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/schedule"
)

// Each node has 8 CPUs. The rules of placement are tested through the verdicts of package policy.
func TestOnlyRoomThatIsReservedIsKeptFromALaterDeparture(t *testing.T) {
	c := fakecluster.New(3)
	c.Deploy(&fakecluster.Workload{Name: "web", CPU: "5"}, "n1", "n1", "n2")
	snapshot := c.Snapshot()
	cluster := schedule.New(snapshot.Nodes(), snapshot)
	replace := func(node string, i int) schedule.Request { return schedule.Request{Pod: c.PodsOn(node)[i]} }

	first := cluster.Without("n1")
	require.Empty(t, first.Place(replace("n1", 0)))
	assert.Contains(t, first.Place(replace("n1", 1)), "its request for cpu", "the first replacement has taken the room")
	assert.Empty(t, cluster.Without("n2").Place(replace("n2", 0)))

	first.Reserve()
	assert.Contains(t, cluster.Without("n2").Place(replace("n2", 0)), "its request for cpu")
	assert.Equal(t, c.PodsOn("n1")[0], cluster.Without("n3").Rehouse(), "it was promised room on n3, and fits nowhere else")
}

func TestAClosedNodeTakesNoPod(t *testing.T) {
	c := fakecluster.New(2)
	c.Deploy(&fakecluster.Workload{Name: "web"}, "n1")
	snapshot, request := c.Snapshot(), schedule.Request{Pod: c.PodsOn("n1")[0]}
	cluster := schedule.New(snapshot.Nodes(), snapshot)
	cluster.Close("n2")
	assert.Equal(t, graph.NoRoom, cluster.Without("n1").Place(request))
	cluster.Open("n2")
	assert.Empty(t, cluster.Without("n1").Place(request))
}
