package nodespec

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
)

// Agent is the value of [api.AgentAnnotation]. An agent that dies, or whose machine is set up
// anew, cannot take it back, so it lapses.
type Agent struct {
	Until time.Time `json:"until"`
	// WhyNot says why the agent would not carry a plain reboot out, if it would not.
	WhyNot string `json:"whyNot,omitempty"`
	// RebootRequired means that the node's sentinel file asks for a reboot.
	RebootRequired bool `json:"rebootRequired,omitempty"`
}

// AgentOf returns the sign of life on node, or says why no agent enforces there. The word of a
// node that is down stands, as nothing can renew it.
func AgentOf(node *corev1.Node, now time.Time) (agent Agent, whyAbsent string) {
	switch {
	case json.Unmarshal([]byte(node.Annotations[api.AgentAnnotation]), &agent) != nil:
		return Agent{}, "no winddown agent enforces on this node"
	case IsReady(node) && now.After(agent.Until):
		return Agent{}, "the winddown agent of this node no longer reports"
	default:
		return agent, ""
	}
}

// WhyUnprotected says why winddown would not carry a plain reboot of node out, or is empty.
func WhyUnprotected(node *corev1.Node, now time.Time) string {
	agent, whyAbsent := AgentOf(node, now)
	return cmp.Or(whyAbsent, agent.WhyNot)
}
