package agent

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/winddown-dev/winddown/internal/agent/trigger"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// Reboot is the request behind "winddown reboot" and "winddown poweroff". The agent carries
// it out, since the command may run in one of the pods that are stopped.
type Reboot struct {
	// Then is [api.Reboot] or [api.Poweroff].
	Then api.Cause `json:"then"`
	// Timeout is how long it may wait, for its turn and then for replacements.
	Timeout time.Duration `json:"timeout"`
	// Force skips the check and the turn, and overrides disruption budgets.
	Force  bool `json:"force"`
	DryRun bool `json:"dryRun"`
}

// Progress is one message of the answer: attempts come first, and then reports. An error ends it.
type Progress struct {
	Attempt *trigger.Attempt `json:"attempt,omitempty"`
	Report  *api.Document    `json:"report,omitempty"`
	Error   string           `json:"error,omitempty"`
	// Refused means that the error is a verdict, and not a failure.
	Refused bool `json:"refused,omitempty"`
}

func (a *Agent) turn() trigger.Turn { return trigger.Turn{Claims: a.host.Claims, Check: a.check} }

func (a *Agent) reboot(ctx context.Context, w http.ResponseWriter, request Reboot) error {
	switch err := a.mayEnforce(ctx); {
	case request.Then != api.Reboot && request.Then != api.Poweroff:
		return errors.New("want reboot or poweroff")
	case err != nil:
		return err
	case a.host.Claims == nil:
		return errNoCluster
	case request.DryRun:
		verdict, err := a.check(ctx, request.Timeout)
		if err == nil {
			send(w, Progress{Attempt: &trigger.Attempt{Check: verdict}})
		}
		return err
	case !a.rebooting.TryLock():
		return errors.New("another reboot or poweroff is under way")
	}
	defer a.rebooting.Unlock()
	if err := a.carryOut(ctx, request, func(p Progress) bool { return send(w, p) }); err != nil {
		send(w, Progress{Error: err.Error(), Refused: errors.Is(err, trigger.ErrNoTurn) || errors.Is(err, shutdown.ErrCalledOff)})
	}
	return nil
}

// begin returns the reboot's shutdown, and what gives its turn up. A node whose pods are
// being stopped already needs no turn.
func (a *Agent) begin(ctx context.Context, request Reboot, tell func(Progress) bool) (run *journal.Journal, yield func(), err error) {
	cause, yield := shutdown.Trigger{Cause: request.Then, Then: request.Then, Budget: a.settings.Policy.Budget, Hold: trigger.Hold, Force: request.Force}, func() {}
	if run, err = a.manager.Join(ctx, cause); run != nil || err != nil {
		return run, yield, err
	}
	if !request.Force {
		deadline := time.Now().Add(request.Timeout)
		if yield, err = a.turn().Await(ctx, deadline, func(attempt trigger.Attempt) { tell(Progress{Attempt: &attempt}) }); err != nil {
			return nil, nil, err
		}
		if request.Timeout > 0 {
			cause.Wait = max(time.Second, time.Until(deadline).Truncate(time.Second))
			cause.Budget += cause.Wait
		}
	}
	if run, err = a.manager.Start(ctx, cause); err != nil {
		yield()
	}
	return run, yield, err
}

// carryOut ends with ctx only while it waits for its turn.
func (a *Agent) carryOut(ctx context.Context, request Reboot, tell func(Progress) bool) error {
	run, yield, err := a.begin(ctx, request, tell)
	if err != nil {
		return err
	}
	handed := make(chan error, 1)
	go func() {
		ctx, cancel := clock.Until(context.WithoutCancel(ctx), a.ended)
		defer cancel()
		handed <- a.handOver(ctx, run, yield)
	}()
	run.Follow(ctx, func(doc api.Document) bool { return tell(Progress{Report: &doc}) })
	return <-handed
}

// handOver has systemd take the machine down once its pods have stopped.
func (a *Agent) handOver(ctx context.Context, run *journal.Journal, yield func()) error {
	select {
	case <-run.Done():
	case <-ctx.Done():
	}
	if yield(); ctx.Err() != nil {
		return errors.New("the agent is stopping, and goes on with the shutdown when it is back")
	}
	return a.manager.EndSystem(ctx, run)
}

// resumeReboot sees through the one that an earlier process began.
func (a *Agent) resumeReboot(ctx context.Context, run *journal.Journal) {
	if run == nil || run.Status().Then == "" || a.host.Claims == nil {
		return
	}
	if status := run.Status(); !status.GoingDown && run.Now() > status.Budget {
		a.manager.Cancel() // there is no time left to stop its pods in order
		return
	}
	yield, _ := a.turn().Hold(ctx)  // it is too late to stand back
	_ = a.handOver(ctx, run, yield) // the report and the log have it
}

// Reboot calls each with every message. Ending ctx ends the wait for a turn, but not a shutdown.
func (c Client) Reboot(ctx context.Context, request Reboot, each func(Progress) error) error {
	body, err := post(ctx, c, "/reboot", request)
	return stream(body, err, each)
}
