package api

import "time"

// KindRollPlan is the kind of a [RollPlan].
const KindRollPlan = "RollPlan"

// RollPlan is the forecast of a roll.
type RollPlan struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// AsInstalled means that it takes each agent and the controller to be there.
	AsInstalled bool `json:"asInstalled,omitempty"`
	// Seconds is how long the roll runs, without the time in which its window is closed.
	Seconds Seconds `json:"seconds"`
	// StartsAt is when a roll with a window would begin, and Windows how many of those it needs.
	StartsAt time.Time `json:"startsAt,omitzero"`
	Windows  int       `json:"windows,omitempty"`
	// Limit is how many nodes may be out at a time.
	Limit int `json:"limit"`
	// Rounds has the nodes that are down together. A node begins as soon as there is room for
	// it, so rounds may overlap.
	Rounds  [][]string    `json:"rounds"`
	Nodes   []PlannedNode `json:"nodes"`
	Skipped []SkippedNode `json:"skipped"`
	// Guesses has a sentence for each thing that the times rest on, and that was not measured.
	Guesses []string `json:"guesses"`
}

// PlannedNode has one node's times, from the start of the roll.
type PlannedNode struct {
	Name    string  `json:"name"`
	Round   int     `json:"round"`
	StartAt Seconds `json:"startAt"`
	// DownAt is when its pods have stopped, and EndAt when it has recovered.
	DownAt Seconds `json:"downAt"`
	EndAt  Seconds `json:"endAt"`
	// BootGuessed means that no earlier reboot has shown how long this node is away.
	BootGuessed bool `json:"bootGuessed,omitempty"`
}

// SkippedNode is one that the roll would pass over.
type SkippedNode struct {
	Name     string    `json:"name"`
	Findings []Finding `json:"findings"`
}
