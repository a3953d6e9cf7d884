package findings

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// GraceCutByNode is also what doctor finds in a period of 0.
var GraceCutByNode = api.Rule{
	ID: graph.GraceCutFinding, Severity: api.Warning,
	Summary: "The node's shutdown gives a pod less than it asks for.",
	Detail:  "The kubelet cuts a pod's grace period to the period of its priority group. With graceful node shutdown off, systemd's stop timeout is the limit instead. winddown gives a pod its whole grace period. If winddown's budget runs out first, a hook may be ended early, or the pod may still run when the system goes down. Only a deadline, such as that of a spot notice, makes winddown cut the grace period itself. With `--trigger winddown`, plan also warns of a pod whose exit time is not known, if its grace period does not fit the budget.",
}

var graceCutByNode = rule{GraceCutByNode, func(s subject) []finding {
	if s.Hard {
		return cutByDeadline(s)
	} else if s.trigger == api.Winddown {
		return cutByBudget(s)
	}
	asked, given := podspec.Grace(s.spec), podspec.Seconds(s.plan.GracePeriodSeconds)
	if s.trigger != api.NodeShutdown || given >= asked || s.spec.DeletionGracePeriodSeconds != nil {
		return nil
	}
	limit := "systemd's stop timeout, as graceful node shutdown is off"
	if s.Kubelet.On() {
		limit = fmt.Sprint("the kubelet's shutdown period for priority ", podspec.Priority(s.spec))
	}
	return []finding{{
		field: "terminationGracePeriodSeconds", remedy: s.moreTimeFromKubelet(asked),
		message: fmt.Sprintf("The pod asks for %s and gets %s: %s.", api.SecondsOf(asked), api.SecondsOf(given), limit),
	}}
}}

func cutByBudget(s subject) []finding {
	cut := s.plan.Seconds > s.plan.DeadlineSeconds || slices.ContainsFunc(s.plan.Containers, func(c api.Container) bool {
		return c.PreStop != nil && c.PreStop.Abandoned && s.since(c.PreStop.End) < api.Seconds(s.plan.GracePeriodSeconds)
	})
	gets := max(0, s.plan.DeadlineSeconds-s.plan.StartAt)
	unknown := slices.ContainsFunc(s.plan.Containers, func(c api.Container) bool { return c.Assumed }) && s.spec.DeletionTimestamp == nil
	message := fmt.Sprintf("The pod asks for %ds, and needs more than it gets of winddown's budget of %s.", s.plan.GracePeriodSeconds, api.SecondsOf(s.Budget))
	if !cut {
		if !unknown || api.Seconds(s.plan.GracePeriodSeconds) <= gets {
			return nil
		}
		message = fmt.Sprintf("The pod may not fit: it asks for %ds, and gets at most %s of winddown's budget of %s. After that, later waves go ahead of it.",
			s.plan.GracePeriodSeconds, gets, api.SecondsOf(s.Budget))
	}
	return []finding{{
		field: "terminationGracePeriodSeconds", message: message,
		remedy: remedy("Set this in winddown's config:", fmt.Sprintf("budget: %ds", cmp.Or(s.EnoughBudgetSeconds(), int64(config.Longest.Seconds())))),
	}}
}

// cutByDeadline passes over a pod that is known to be done before its early SIGKILL.
func cutByDeadline(s subject) []finding {
	i := slices.IndexFunc(s.plan.Containers, func(c api.Container) bool {
		return c.Early && (c.Killed || c.Assumed || (c.PreStop != nil && c.PreStop.Abandoned))
	})
	if i < 0 {
		return nil
	}
	c := s.plan.Containers[i]
	return []finding{{
		field: "terminationGracePeriodSeconds",
		message: fmt.Sprintf("The pod asks for %ds. To meet the deadline of %s, container %q is killed if it still runs after %s.",
			s.plan.GracePeriodSeconds, api.SecondsOf(s.Budget), c.Name, s.since(c.KillAt)),
		remedy: "Make it stop within that time, or keep it off nodes that get so little notice.",
	}}
}
