package api

// Stage is how far a node's shutdown has come, as the controller sees it.
type Stage string

// The stages. A node holds its turn from Preparing to Recovering.
const (
	// StageIdle is a node that asks for nothing.
	StageIdle Stage = "Idle"
	// StageWaiting is a node that waits for its turn. Nothing on it has changed.
	StageWaiting Stage = "Waiting"
	// StagePreparing keeps new pods away, and starts replacements.
	StagePreparing Stage = "Preparing"
	// StageDraining evicts pods while the kubelet still runs.
	StageDraining Stage = "Draining"
	// StageStopping is the agent's work, behind the fence.
	StageStopping Stage = "Stopping"
	// StageBooting is a node that is away, and is expected back.
	StageBooting Stage = "Booting"
	// StageRecovering waits for the pods that stayed to be ready again.
	StageRecovering Stage = "Recovering"
	// StageCalledOff is a request that was refused, or that its agent abandoned.
	StageCalledOff Stage = "CalledOff"
	// StageDown is a node that has powered off, or that did not come back in time.
	StageDown Stage = "Down"
	// StageFailed is a node that a roll has rebooted, and that is back but has not recovered in time.
	StageFailed Stage = "Failed"
)

// HoldsTurn reports whether a node in that stage does.
func (s Stage) HoldsTurn() bool {
	return s == StagePreparing || s == StageDraining || s == StageStopping || s == StageBooting || s == StageRecovering
}

// IsAwaited reports whether the agent waits for the controller in that stage.
func (s Stage) IsAwaited() bool {
	return s == StageWaiting || s == StagePreparing || s == StageDraining
}
