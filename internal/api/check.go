package api

import "slices"

// KindCheck is the kind of a [RebootCheck].
const KindCheck = "Check"

// RebootCheck says what a reboot would break, for each node on its own.
type RebootCheck struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// AsInstalled means that the verdicts take each agent and the controller to be there.
	AsInstalled bool `json:"asInstalled,omitempty"`
	// Nodes has the worst first.
	Nodes []NodeCheck `json:"nodes"`
}

// NewRebootCheck returns the document for nodes.
func NewRebootCheck(nodes ...NodeCheck) RebootCheck {
	return RebootCheck{APIVersion: APIVersion, Kind: KindCheck, Nodes: nodes}
}

// Accepting returns c without the findings of those IDs.
func (c RebootCheck) Accepting(ids []string) RebootCheck {
	c.Nodes = slices.Clone(c.Nodes)
	for i, n := range c.Nodes {
		n.Findings = slices.DeleteFunc(slices.Clone(n.Findings), func(f Finding) bool { return slices.Contains(ids, f.ID) })
		n.Safe = len(n.Errors()) == 0
		n.MayPass = n.MayPass && !n.Safe
		c.Nodes[i] = n
	}
	return c
}

// NodeCheck is one node's verdict.
//
// +kubebuilder:object:generate=true
type NodeCheck struct {
	Name string `json:"name"`
	// Safe means that no finding is an error.
	Safe bool `json:"safe"`
	// MayPass means that each error may go away by itself, as when another node is back.
	MayPass bool `json:"mayPass,omitempty"`
	// Seconds is how long its pods are expected to take, the wait for replacements included.
	Seconds  Seconds   `json:"seconds"`
	Pods     []PodFate `json:"pods"`
	Findings []Finding `json:"findings"`
}

// Count returns how many of its pods have that fate.
func (n NodeCheck) Count(fate Fate) (count int) {
	for _, p := range n.Pods {
		if p.Fate == fate {
			count++
		}
	}
	return count
}

// Errors returns the findings that make it unsafe.
func (n NodeCheck) Errors() (found []Finding) {
	for _, f := range n.Findings {
		if f.Severity == Error {
			found = append(found, f)
		}
	}
	return found
}

// PodFate is what a reboot does to one pod.
//
// +kubebuilder:object:generate=true
type PodFate struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Fate      Fate   `json:"fate"`
	// Why says why it does not move, or not before it has stopped.
	Why string `json:"why,omitempty"`
	// Killed has the containers that are expected to be killed.
	Killed []string `json:"killed,omitempty"`
	// Accepted has the IDs of an outage or a loss that will happen, and that the pod's annotation silences.
	Accepted []string `json:"accepted,omitempty"`
}

// Fate is what becomes of a pod.
type Fate string

// The fates.
const (
	// Moves means that its owner replaces it on another node.
	Moves Fate = "moves"
	// Stays means that it is down until its node is back.
	Stays Fate = "stays"
	// Lost means that nothing starts it again.
	Lost Fate = "lost"
)
