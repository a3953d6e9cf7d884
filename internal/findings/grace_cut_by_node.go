package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
)

var graceCutByNode = rule{report.Rule{
	ID: "grace-cut-by-node", Severity: report.Warning,
	Summary: "The node's shutdown gives a pod less than it asks for.",
	Detail:  "The kubelet cuts a pod's grace period to the period of its priority group. With graceful node shutdown off, systemd's stop timeout takes that place.",
}, func(s subject) []finding {
	asked, given := podspec.Grace(s.spec), podspec.Seconds(s.plan.GracePeriodSeconds)
	if s.trigger != report.NodeShutdown || given >= asked || s.spec.DeletionGracePeriodSeconds != nil {
		return nil
	}
	limit := "systemd's stop timeout, as graceful node shutdown is off"
	if s.Kubelet.On() {
		limit = fmt.Sprint("the kubelet's shutdown period for priority ", podspec.Priority(s.spec))
	}
	return []finding{{
		field: "terminationGracePeriodSeconds", remedy: s.moreTimeFromKubelet(asked),
		message: fmt.Sprintf("The pod asks for %s and gets %s: %s.", report.SecondsOf(asked), report.SecondsOf(given), limit),
	}}
}}
