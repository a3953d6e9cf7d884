package policy

import (
	"github.com/winddown-dev/winddown/internal/api"
)

// Rules describes what only a check finds. It also reports some findings of a plan.
func Rules() []api.Rule {
	return []api.Rule{serviceOutage, budgetExhausted, podLost, doNotDisrupt, unreadableNode, waitsForOperator, needsNewNode, notEnforcing, shuttingDown, nodeDown}
}

var nodeDown = api.Rule{
	ID: "node-down", Severity: api.Error,
	Summary: "A roll cannot reboot a node, since that is not ready, or since too many others have not come back.",
	Detail:  "A node that did not come back from a reboot counts against `--max-unavailable` until it is back or its Node is deleted. This finding cannot be accepted.",
}

// NodeDown is that finding.
func NodeDown(message string) api.Finding {
	return nodeDown.Finding(message, "Bring the node back, or delete its Node. To see which nodes are out, run:\nkubectl get nodes,nodeshutdowns")
}

// NothingReboots is the finding on a node that a roll cannot reach.
func NothingReboots(why string) api.Finding {
	f := notEnforcing.Finding("Nothing would reboot it, as "+why+".", "Install the controller and an enforcing agent, or run \"winddown doctor\" on the node. To forecast as if both were there, add --as-installed.")
	f.Severity = api.Error
	return f
}

var notEnforcing = api.Rule{
	ID: "not-enforcing", Severity: api.Warning,
	Summary: "winddown would not carry the node's reboot out, or would do so without its controller.",
	Detail: "The verdict is then that of a reboot without them. An agent in enforce mode says on its Node whether it would act, and renews that every ten minutes. " +
		"The controller is known by its Lease. `check --as-installed` judges as if both were there. A roll passes over a node without an enforcing agent.",
}

// findAbsence says what the verdict does without.
func (t *trial) findAbsence() {
	const asInstalled = " To see what that would change, run:\nwinddown check --as-installed"
	switch t.Presence {
	case Absent:
		t.warn(notEnforcing, nil, "This is the verdict without winddown, as "+t.WhyAbsent+". Pods then stop while requests are still sent to them.",
			"Install the agent, or run \"winddown doctor\" on the node."+asInstalled)
	case AgentAlone:
		t.warn(notEnforcing, nil, "This is the verdict for an agent alone, as no winddown controller runs.", "Add --as-installed to see what the controller would change. To install it, run:\n"+api.InstallController)
	case Whole:
	}
}

var unreadableNode = api.Rule{
	ID: "unreadable-node", Severity: api.Error,
	Summary: "An annotation of winddown's on the Node cannot be read, so there is no verdict on that node.",
	Detail:  "An agent writes its annotations anew when it starts. Other nodes are judged as usual.",
}

// Unreadable is the verdict on a node whose annotations are.
func Unreadable(node string, err error) api.NodeCheck {
	finding := unreadableNode.Finding("The node cannot be judged: "+err.Error(), "Remove the annotation, or restart the node's agent:\nsystemctl restart winddown")
	return api.NodeCheck{Name: node, Pods: []api.PodFate{}, Findings: []api.Finding{finding}}
}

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
