package trigger

import (
	"time"

	"github.com/winddown-dev/winddown/internal/shutdown"
)

// Power says how long the machine has after a power-off that winddown did not begin.
// The zero value sets no limit.
type Power struct {
	// Returns means that it is a reboot after all, so that the rest does not apply.
	Returns bool
	// Deadline is what the user has set.
	Deadline time.Duration
	// Guess stands in for it. A guess may be wrong, so it only shortens waits, and kills nothing early.
	Guess func() time.Duration
}

func (p Power) fit(t shutdown.Trigger) shutdown.Trigger {
	switch {
	case p.Returns:
		t.Returns = true
	case p.Deadline > 0 && p.Deadline <= t.Budget:
		t.Budget, t.Hard = p.Deadline, true
	case p.Deadline == 0 && p.Guess != nil:
		t.LikelyEnd = p.Guess()
	}
	return t
}
