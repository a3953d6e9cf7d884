package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
)

func graceCutByNode(s subject) []report.Finding {
	asked, given := podspec.Grace(s.spec), podspec.Seconds(s.plan.GracePeriodSeconds)
	if s.trigger != report.NodeShutdown || given >= asked || s.spec.DeletionGracePeriodSeconds != nil {
		return nil
	}
	return []report.Finding{{
		ID: "grace-cut-by-node", Severity: report.Warning,
		Message: fmt.Sprintf("The pod asks for %s, but the kubelet's shutdown period for its priority gives it %s.", report.SecondsOf(asked), report.SecondsOf(given)),
		Remedy:  "Lengthen that period in the kubelet's config, or move the pod to a priority with a longer one.",
	}}
}
