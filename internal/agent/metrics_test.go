package agent

import (
	"testing"

	"github.com/winddown-dev/winddown/test/manual"
	"github.com/winddown-dev/winddown/test/monitoring"
)

func TestTheChartUsesOnlyMetricsThatTheAgentRegisters(t *testing.T) {
	s := &server{learner: newLearner(nil, nil)}
	monitoring.Verify(t, s.registry(), func(q monitoring.Query) bool { return !q.OfController() })
}

func TestTheManualHasEachMetric(t *testing.T) {
	s := &server{learner: newLearner(nil, nil)}
	manual.Section(t, "agent's metrics", manual.Metrics(s.registry()))
}
