package api

import (
	"slices"
)

// Harm is something that users lost through a node's shutdown.
type Harm struct {
	ID HarmID `json:"id"`
	// Subject is the object that it befell, as in "Service shop/web".
	Subject string `json:"subject"`
	// Namespace and Pod name the pod whose stop did it.
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Message   string `json:"message"`
}

// HarmID is a kind of harm.
type HarmID string

// The kinds.
const (
	HarmOutage      HarmID = "service-outage"
	HarmBudget      HarmID = "disruption-budget-broken"
	HarmPodLost     HarmID = "pod-lost"
	HarmKilled      HarmID = "killed"
	HarmLeftRunning HarmID = "left-running"
)

// HarmIDs lists them all.
var HarmIDs = []HarmID{HarmOutage, HarmBudget, HarmPodLost, HarmKilled, HarmLeftRunning}

// KindsOfHarm returns, in the order of [HarmIDs], those that d reports.
func (d Document) KindsOfHarm() (ids []HarmID) {
	for _, id := range HarmIDs {
		if d.Shutdown != nil && slices.ContainsFunc(d.Shutdown.Harm, func(h Harm) bool { return h.ID == id }) {
			ids = append(ids, id)
		}
	}
	return ids
}

// HarmTo returns the harm that c's end was, if any. A container that was never told to stop
// is meant to run on after a shutdown that was cancelled or aborted.
func HarmTo(c Container, p Pod, outcome Outcome) HarmID {
	switch {
	case c.Killed:
		return HarmKilled
	case c.EndAt == nil && p.State == LeftRunning && (outcome == Partial || c.SignalAt != nil || c.PreStop != nil):
		return HarmLeftRunning
	default:
		return ""
	}
}

// JoinHarm separates ids with commas.
func JoinHarm(ids []HarmID) (text string) {
	for i, id := range ids {
		if i > 0 {
			text += ","
		}
		text += string(id)
	}
	return text
}
