package trigger

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/winddown-dev/winddown/internal/state"
)

// The switch trips later than systemd's watchdog would replace an agent that hangs.
const deadManTime, deadManInterval = 45 * time.Second, 10 * time.Second

// Timers is the part of the service manager that a [DeadMan] uses.
type Timers interface {
	UnitOf(ctx context.Context, pid int) (string, error)
	Schedule(ctx context.Context, prefix string, after time.Duration, commands ...[]string) (timer string, err error)
	Stop(ctx context.Context, unit string) error
}

// DeadMan lets the system go down if the agent dies in a shutdown and does not come back.
// systemd's copy of the lock would otherwise last for all of logind's limit. It goes when
// the unit is stopped, so a timer does that unless the agent keeps putting it off.
type DeadMan struct {
	Timers Timers
	// File names the timer, for the next process.
	File state.File[string]

	armedAt time.Time
}

// Postpone does nothing if it has been called a moment ago.
func (d *DeadMan) Postpone(ctx context.Context) error {
	if time.Since(d.armedAt) < deadManInterval {
		return nil
	}
	d.armedAt = time.Now()
	unit, err := d.Timers.UnitOf(ctx, os.Getpid())
	if err != nil {
		return err
	}
	timer, err := d.Timers.Schedule(ctx, "winddown-unlock", deadManTime, []string{"systemctl", "stop", unit}, []string{"systemctl", "start", "--no-block", unit})
	if err != nil {
		return err
	}
	if err := errors.Join(d.stopTimer(ctx), d.File.Save(timer)); err != nil {
		return errors.Join(err, d.Timers.Stop(ctx, timer)) // a timer that nobody can find would stop a live agent
	}
	return nil
}

// Disarm also calls off the timer of an earlier process.
func (d *DeadMan) Disarm(ctx context.Context) error {
	d.armedAt = time.Time{}
	return d.stopTimer(ctx)
}

func (d *DeadMan) stopTimer(ctx context.Context) error {
	timer, err := d.File.Load()
	if err != nil {
		return nil //nolint:nilerr // there is none
	}
	return errors.Join(d.Timers.Stop(ctx, timer), d.File.Remove())
}
