package controller

import (
	"testing"

	"github.com/winddown-dev/winddown/test/manual"
	"github.com/winddown-dev/winddown/test/monitoring"
)

func TestTheChartUsesOnlyMetricsThatTheControllerRegisters(t *testing.T) {
	monitoring.Verify(t, newMetrics().registry, monitoring.Query.OfController)
}

func TestTheManualHasEachMetric(t *testing.T) {
	manual.Section(t, "controller's metrics", manual.Metrics(newMetrics().registry))
}
