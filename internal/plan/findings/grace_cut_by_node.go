package findings

import (
	"fmt"
	"slices"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/report"
)

// GraceCutByNode is also what doctor finds in a period of 0.
var GraceCutByNode = report.Rule{
	ID: "grace-cut-by-node", Severity: report.Warning,
	Summary: "The node's shutdown gives a pod less than it asks for.",
	Detail:  "The kubelet cuts a pod's grace period to the period of its priority group. With graceful node shutdown off, systemd's stop timeout takes that place. winddown keeps the grace period, but its budget may end a hook early, or leave the pod to the system.",
}

var graceCutByNode = rule{GraceCutByNode, func(s subject) []finding {
	if s.trigger == report.Winddown {
		return cutByBudget(s)
	}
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

func cutByBudget(s subject) []finding {
	cut := s.plan.Seconds > report.SecondsOf(s.Budget) || slices.ContainsFunc(s.plan.Containers, func(c report.Container) bool {
		return c.PreStop != nil && c.PreStop.Abandoned && s.since(c.PreStop.End) < report.Seconds(s.plan.GracePeriodSeconds)
	})
	if !cut {
		return nil
	}
	return []finding{{
		field:   "terminationGracePeriodSeconds",
		message: fmt.Sprintf("The pod asks for %ds, and needs more than it gets of winddown's budget of %s.", s.plan.GracePeriodSeconds, report.SecondsOf(s.Budget)),
		remedy:  remedy("Have logind allow a little more than this, and set in winddown's config:", fmt.Sprintf("budget: %ds", s.EnoughBudgetSeconds)),
	}}
}
