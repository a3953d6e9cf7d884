package trigger

import (
	"context"
	"errors"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

// SystemStop stops the pods for winddown-shutdown.service, and returns when that is
// done. It checks that the system is stopping, so that a restart of that unit stops nothing.
func SystemStop(ctx context.Context, shutdowns Shutdowns, system System, budget time.Duration, power Power) error {
	if stopping, err := system.Stopping(ctx); err != nil {
		return err
	} else if !stopping {
		return errors.New("the system is not stopping")
	}
	done, err := shutdowns.Start(ctx, power.fit(shutdown.Trigger{Cause: api.SystemStop, Budget: budget, Hold: Hold, GoingDown: true}))
	if err != nil {
		return err
	}
	select {
	case <-done:
		shutdowns.LeaveToSystem(ctx)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
