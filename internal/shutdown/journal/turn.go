package journal

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
)

// This file has the events of a shutdown's wait for the controller.

// Awaited is the controller's latest word.
type Awaited struct {
	Turn Turn `json:"turn"`
}

// Turn is a stage, and what it waits for. Check is the verdict, if the shutdown is called off.
type Turn struct {
	Stage   api.Stage      `json:"stage"`
	Message string         `json:"message,omitempty"`
	Check   *api.NodeCheck `json:"check,omitempty"`
	// Unanswered means that it is called off for want of a controller, and not by a verdict.
	Unanswered bool `json:"unanswered,omitempty"`
}

func (e Awaited) apply(s *folded, _ time.Duration) { s.status.Turn = e.Turn }

// Extended gives a shutdown that can be refused more time to wait, as the queue has moved.
type Extended struct {
	By time.Duration `json:"extendedBy"`
}

func (e Extended) apply(s *folded, _ time.Duration) {
	if s.status.IsOptional() {
		s.status.Wait, s.status.Budget = s.status.Wait+e.By, s.status.Budget+e.By
	}
}

// Prepared ends the wait. What is left of it is not added to the time for stopping.
type Prepared struct {
	Prepared bool `json:"prepared"`
	// Decisions is nil if no controller has answered.
	Decisions map[types.UID]resource.Decision `json:"decisions,omitempty"`
}

func (e Prepared) apply(s *folded, at time.Duration) {
	s.status.Prepared, s.status.Decisions, s.status.Waited = true, e.Decisions, at
	s.status.Budget = min(s.status.Budget, at+s.status.StopTime)
	s.doc.Shutdown.BudgetSeconds = api.SecondsOf(s.status.Budget)
}
