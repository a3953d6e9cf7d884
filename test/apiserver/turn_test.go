//go:build apiserver

package apiserver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/fakecluster"
	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
)

func TestNodesTakeTurnsThroughAChangeOfLeader(t *testing.T) {
	s := start(t)
	first, second := s.addNode("n1"), s.addNode("n2")
	_, err := first.agent.Answer(t.Context(), "", 0)
	require.ErrorIs(t, err, cluster.ErrNoController)

	s.install()
	leader := s.startController()
	verdict, err := first.agent.Check(t.Context(), true, patience)
	require.NoError(t, err)
	assert.True(t, verdict.Check.Safe)

	first.ask(fakecluster.SafeReboot)
	first.goDown()
	second.ask(fakecluster.SafeReboot)
	before := second.awaitStage(api.StageWaiting)
	assert.Contains(t, before.Message, "n1")
	assert.Empty(t, second.object().Spec.Taints, "nothing on a node changes while it waits")

	leader.stop()
	leader = s.startController()
	leader.awaitMetric(`controller_nodes{stage="Booting"} 1`)
	leader.awaitMetric(`controller_nodes{stage="Waiting"} 1`)
	assert.Equal(t, api.StageWaiting, second.answer().Stage)

	first.comeBack()
	second.goDown()
	second.comeBack()
	for _, n := range []node{first, second} {
		assert.Positive(t, n.awaitStage(api.StageIdle).BootSeconds)
		assert.Zero(t, n.object().Spec)
		assert.NotContains(t, n.object().Labels, api.TurnKey)
	}
}
