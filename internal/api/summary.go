package api

import "time"

// KindShutdowns is the kind of a [Shutdowns].
const KindShutdowns = "ShutdownList"

// Tally counts a report's pods, and its containers that did not exit by themselves.
type Tally struct {
	Pods        int `json:"pods"`
	Killed      int `json:"killed"`
	LeftRunning int `json:"leftRunning"`
}

// Tally also counts the pods that were omitted.
func (d Document) Tally() Tally {
	var omitted Tally
	if d.Shutdown != nil {
		omitted = d.Shutdown.Omitted
	}
	return Tally{len(d.Pods) + omitted.Pods, d.Killed() + omitted.Killed, d.LeftRunning() + omitted.LeftRunning}
}

// Summary is a node's shutdown in one row.
type Summary struct {
	Cause     Cause     `json:"cause"`
	Outcome   Outcome   `json:"outcome"`
	StartedAt time.Time `json:"startedAt"`
	Seconds   Seconds   `json:"seconds"`
	Tally
	Harm []HarmID `json:"harm,omitempty"`
}

// Summary is only for the report of a node's shutdown.
func (d Document) Summary() Summary {
	return Summary{d.Shutdown.Cause, d.Shutdown.Outcome, d.Shutdown.StartedAt, d.Seconds, d.Tally(), d.KindsOfHarm()}
}

// Shutdowns lists those that one node has kept, or the last one of each node.
type Shutdowns struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Items      []Listed `json:"items"`
}

// Listed is an item of a [Shutdowns].
type Listed struct {
	// Number counts back from a node's last shutdown, which is 1. It is 0 in a list of nodes.
	Number int `json:"number,omitempty"`
	// Node and Ready are set in a list of nodes.
	Node  string `json:"node,omitempty"`
	Ready *bool  `json:"ready,omitempty"`
	// Shutdown is nil if there is no report, or if Error says why it cannot be read.
	Shutdown *Summary `json:"shutdown,omitempty"`
	Error    string   `json:"error,omitempty"`
}
