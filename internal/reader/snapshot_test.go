package reader_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/reader"
	"github.com/winddown-dev/winddown/test/actors"
	"github.com/winddown-dev/winddown/test/standin"
)

func serve(t *testing.T, forbids func(resource, namespace string) bool) *reader.Snapshot {
	var c standin.Cluster
	c.Node("n1", "a")
	c.Node("n2", "a")
	c.Workload("Deployment", actors.Pod("web", 30, actors.Main("app", "1s")), "n1", "n2", "n2").Served()
	server := c.Serve(t)
	server.Forbids = forbids
	r, err := reader.New(reader.Query{Kubeconfig: server.Kubeconfig})
	require.NoError(t, err)
	return r.Snapshot(t.Context())
}

func TestASnapshotAnswersAlikeHoweverItWasRead(t *testing.T) {
	asked, preloaded := serve(t, nil), serve(t, nil)
	confined := serve(t, func(resource, namespace string) bool {
		return resource != "nodes" && resource != "pods" && namespace == ""
	})
	preloaded.Preload()
	confined.Preload()
	for _, s := range []*reader.Snapshot{asked, preloaded, confined} {
		pods := s.PodsOn("n2")
		require.Len(t, pods, 2)
		assert.Len(t, s.Nodes(), 2)
		assert.Len(t, s.PodsIn("default"), 3)
		assert.Len(t, s.Services("default"), 1)
		assert.Equal(t, pods[0].OwnerReferences[0].Name, s.ReplicaSet("default", pods[0].OwnerReferences[0].Name).Name)
		assert.Empty(t, s.Job("default", "missing").Name)
		assert.NoError(t, s.Err())
	}
}

func TestAReadThatIsForbiddenNamesTheRight(t *testing.T) {
	s := serve(t, func(resource, _ string) bool { return resource == "poddisruptionbudgets" })
	assert.False(t, s.HasAutoscaler())
	require.NoError(t, s.Err())
	assert.Empty(t, s.Budgets("default"))
	assert.ErrorContains(t, s.Err(), `grant the verb "list" on the resource "poddisruptionbudgets"`)
}
