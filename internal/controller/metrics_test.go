package controller

import (
	"testing"

	"github.com/winddown-dev/winddown/test/monitoring"
)

func TestTheChartUsesOnlyMetricsThatTheControllerRegisters(t *testing.T) {
	monitoring.Verify(t, newMetrics().registry, monitoring.Query.OfController)
}
