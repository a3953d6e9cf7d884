package policy

import (
	"github.com/winddown-dev/winddown/internal/api"
)

// Rules describes what only a check finds. It also reports some findings of a plan.
func Rules() []api.Rule {
	return []api.Rule{serviceOutage, budgetExhausted, podLost, notEnforcing, shuttingDown}
}

var notEnforcing = api.Rule{
	ID: "not-enforcing", Severity: api.Warning,
	Summary: "No winddown agent is known to enforce on the node.",
	Detail:  "The verdict then says what a reboot would do once one does. An agent in enforce mode publishes its settings on its Node, and a check from elsewhere goes by that.",
}

var notEnforcingFinding = notEnforcing.Finding(
	"No winddown agent is known to enforce on this node. The verdict holds only once one does.",
	"Install the agent, and set this in its config:\nmode: enforce")

var shuttingDown = api.Rule{
	ID: "shutting-down", Severity: api.Warning,
	Summary: "winddown has begun a shutdown of the node, which has not been undone.",
	Detail:  "The node is stopping its pods, is rebooting or off, or is held after `winddown stop --all`. The verdict covers only the pods that it still has.",
}

var shuttingDownFinding = shuttingDown.Finding(
	"A shutdown of this node has begun. The verdict covers only the pods that it still has.",
	"To see how far it has come, run this on the node:\nwinddown status")

// silence returns the annotation that accepts a finding.
func silence(rule api.Rule) string { return api.IgnoreAnnotation + ": " + rule.ID }
