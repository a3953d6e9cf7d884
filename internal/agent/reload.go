package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/winddown-dev/winddown/internal/clock"
)

// reloadTimeout is how long the agent that follows a reload gets to answer.
const reloadTimeout = 30 * time.Second

// reload checks the settings, and ends Run so that the daemon starts an agent on them.
// A shutdown that begins just then is in the journal, and that agent resumes it.
func (a *Agent) reload(_ context.Context, w http.ResponseWriter, _ struct{}) error {
	if a.readSettings == nil {
		return errors.New("this agent has no config file")
	} else if a.manager.Current() != nil {
		return errors.New(`a shutdown is in progress: reload after "winddown resume"`)
	}
	s, err := a.readSettings()
	if err != nil {
		return err
	} else if s.RunDir != a.settings.RunDir {
		return errors.New("a change of run-dir takes a restart")
	}
	if s.StateDir != a.settings.StateDir {
		if err := errors.Join(os.MkdirAll(s.StateDir, 0o700), unix.Access(s.StateDir, unix.W_OK)); err != nil {
			return fmt.Errorf("state-dir %s: %w", s.StateDir, err)
		}
	}
	a.nextReplaces.Store(s.ReplacesKubelet())
	a.examiner.reloading.Store(true)
	send(w, true)
	clock.Nudge(a.reloads)
	return nil
}

// Reload has the agent check its config and apply it. After an error, the agent runs
// on the settings that it had.
func (c Client) Reload(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	accepted, err := post(ctx, c, "/reload", struct{}{})
	if err != nil {
		return err
	}
	_ = accepted.Close()
	for {
		switch self, err := c.Describe(ctx); {
		case err == nil && self.Refused != "":
			return errors.New(self.Refused)
		case err == nil || !clock.Sleep(ctx, 50*time.Millisecond):
			return err
		}
	}
}
