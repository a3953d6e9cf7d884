package api

import (
	"slices"
	"time"
)

// Shutdown is what the report of a node's shutdown has besides its pods.
type Shutdown struct {
	Cause          Cause     `json:"cause"`
	Outcome        Outcome   `json:"outcome"`
	BootID         string    `json:"bootID"`
	StartedAt      time.Time `json:"startedAt"`
	BudgetSeconds  Seconds   `json:"budgetSeconds"`
	PlannedSeconds Seconds   `json:"plannedSeconds"`
	Steps          []Step    `json:"steps"`
	Harm           []Harm    `json:"harm,omitempty"`
	// Omitted counts what an [Excerpt] had no room for.
	Omitted Tally `json:"omitted,omitzero"`
}

// Cause is what set a node's shutdown off.
type Cause string

// The causes.
const (
	// Logind announced a shutdown.
	Logind Cause = "logind"
	// SystemStop is a shutdown that reached the ordered unit.
	SystemStop Cause = "system-stop"
	// Command is "stop --all".
	Command Cause = "command"
	// Notice is a cloud's word that the machine is about to go.
	Notice Cause = "notice"
	// Reboot and Poweroff are the commands of those names.
	Reboot   Cause = "reboot"
	Poweroff Cause = "poweroff"
)

// Outcome says how a node's shutdown ended.
type Outcome string

// The outcomes.
const (
	// Unfinished is a shutdown under way, or one that the power cut short.
	Unfinished Outcome = "unfinished"
	// Complete means that every container ended.
	Complete Outcome = "complete"
	// Partial means that something was left running.
	Partial Outcome = "partial"
	// Cancelled is a shutdown that was called off.
	Cancelled Outcome = "cancelled"
	// Aborted means that the kubelet could not be fenced, so nothing was stopped.
	Aborted Outcome = "aborted"
)

// Step is the result of one phase, for the node or for a pod.
type Step struct {
	Phase  Phase   `json:"phase"`
	At     Seconds `json:"at"`
	Result Result  `json:"result"`
	Detail string  `json:"detail,omitempty"`
}

// ResultOf is empty if steps have none of that phase.
func ResultOf(steps []Step, phase Phase) Result { return stepOf(steps, phase).Result }

// DetailOf is empty if steps have none of that phase.
func DetailOf(steps []Step, phase Phase) string { return stepOf(steps, phase).Detail }

func stepOf(steps []Step, phase Phase) Step {
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.Phase == phase }); i >= 0 {
		return steps[i]
	}
	return Step{}
}

// Phase names a part of a node's shutdown.
type Phase string

// The phases.
const (
	Announce Phase = "announce"
	Prepare  Phase = "prepare"
	Exclude  Phase = "exclude"
	Fence    Phase = "fence"
	Evict    Phase = "evict"
	Wait     Phase = "wait"
	Order    Phase = "order"
	Handover Phase = "handover"
	Withdraw Phase = "withdraw"
	Stop     Phase = "stop"
	Unmount  Phase = "unmount"
	Release  Phase = "release"
	Receipt  Phase = "receipt"
	System   Phase = "system"
)

// Result says how a Step went.
type Result string

// The results.
const (
	Done Result = "done"
	// Waiting is only seen while a step is under way, or if a shutdown ended in the middle of it.
	Waiting     Result = "waiting"
	Skipped     Result = "skipped"
	Unconfirmed Result = "unconfirmed"
	Failed      Result = "failed"
)
