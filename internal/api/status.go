package api

import "time"

// AgentStatus is what an agent is doing about its node's shutdown.
type AgentStatus struct {
	// Mode is the setting: "observe" or "enforce".
	Mode  string      `json:"mode,omitempty"`
	Lock  LockStatus  `json:"lock,omitzero"`
	Fence FenceStatus `json:"fence,omitzero"`
	// Shutdown is nil unless one is under way or being held.
	Shutdown *Progress `json:"shutdown,omitempty"`
}

// LockStatus is about the lock with which the agent delays logind's shutdowns.
type LockStatus struct {
	Held bool `json:"held"`
	// LimitSeconds is how long logind lets a lock delay a shutdown.
	LimitSeconds Seconds `json:"limitSeconds,omitempty"`
	// Detail says why the lock is not held, or does not cover a shutdown.
	Detail string `json:"detail,omitempty"`
}

// FenceStatus says whether a shutdown keeps the kubelet from running.
type FenceStatus struct {
	Up     bool   `json:"up"`
	Detail string `json:"detail"`
	// Until is when the hold after "stop --all" ends.
	Until time.Time `json:"until,omitzero"`
}

// Progress is how far a node's shutdown has come.
type Progress struct {
	Cause         Cause     `json:"cause"`
	Outcome       Outcome   `json:"outcome"`
	StartedAt     time.Time `json:"startedAt"`
	BudgetSeconds Seconds   `json:"budgetSeconds"`
	// GoingDown means that the machine follows its pods.
	GoingDown bool `json:"goingDown"`
	// Stage is the controller's, until the agent takes over. WaitingFor is what that stage waits for.
	Stage      Stage  `json:"stage,omitempty"`
	WaitingFor string `json:"waitingFor,omitempty"`
	// Wave is the name of the last one that has begun.
	Wave    string `json:"wave,omitempty"`
	Pods    int    `json:"pods"`
	Stopped int    `json:"stopped"`
}
