package agent

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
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
	// Timeout is how long it may wait, counted from the queue's last progress.
	Timeout time.Duration `json:"timeout"`
	// Force skips the check and the turn, and overrides disruption budgets.
	Force bool `json:"force"`
	// Accept has the IDs of findings that are no obstacle.
	Accept []string `json:"accept,omitempty"`

	// order is the ID of the roll's order that is obeyed, if one is.
	order string
}

// Progress is one message of the answer: turns come first, and then reports. An error ends it.
type Progress struct {
	Turn   *journal.Turn `json:"turn,omitempty"`
	Report *api.Document `json:"report,omitempty"`
	Error  string        `json:"error,omitempty"`
	// Refused means that the error is a verdict, and not a failure.
	Refused bool `json:"refused,omitempty"`
}

// rebooter carries those requests out.
type rebooter struct {
	*core
	coverage *coverage
	// rebooting is held for a "winddown reboot", which outlives its request but not ended.
	rebooting sync.Mutex
	ended     <-chan struct{}
}

func (r *rebooter) answer(ctx context.Context, w http.ResponseWriter, request Reboot) error {
	return r.reboot(ctx, request, func(p Progress) bool { return send(w, p) })
}

// reboot returns an error only if it cannot begin. From then on, tell gets everything.
func (r *rebooter) reboot(ctx context.Context, request Reboot, tell func(Progress) bool) error {
	switch err := r.coverage.mayEnforce(ctx); {
	case request.Then != api.Reboot && request.Then != api.Poweroff:
		return errors.New("want reboot or poweroff")
	case err != nil:
		return err
	}
	if !request.Force { // which may be meant to end the wait of another
		if !r.rebooting.TryLock() {
			return errors.New(`another reboot or poweroff is under way: "winddown status" shows it, and "winddown resume" calls it off`)
		}
		defer r.rebooting.Unlock()
	}
	run, err := r.manager.Start(ctx, shutdown.Trigger{
		Cause: request.Then, Then: request.Then, Returns: request.Then == api.Reboot, Budget: request.Timeout + r.settings.Policy.Budget, Wait: request.Timeout,
		Hold: trigger.Hold, Force: request.Force, Accept: strings.Join(request.Accept, ","), Order: request.order,
	})
	if err != nil {
		return err
	}
	if err := r.carryOut(ctx, run, tell); err != nil {
		status := run.Status()
		tell(Progress{Error: err.Error(), Refused: errors.Is(err, shutdown.ErrCalledOff) && (status.Prepared || !status.Turn.Unanswered)})
	}
	return nil
}

// carryOut ends with ctx only while the shutdown waits for the controller.
func (r *rebooter) carryOut(ctx context.Context, run *journal.Journal, tell func(Progress) bool) error {
	result := make(chan error, 1)
	go func() {
		ctx, cancel := clock.Until(context.WithoutCancel(ctx), r.ended)
		defer cancel()
		result <- r.endSystem(ctx, run)
	}()
	run.Follow(ctx, func(doc api.Document) bool {
		if status := run.Status(); !status.Prepared {
			return tell(Progress{Turn: &status.Turn})
		}
		return tell(Progress{Report: &doc})
	})
	r.manager.Abandon(run, errors.New("its command was interrupted"))
	return <-result
}

// endSystem has systemd take the machine down once its pods have stopped.
func (r *rebooter) endSystem(ctx context.Context, run *journal.Journal) error {
	select {
	case <-run.Done():
	case <-ctx.Done():
	}
	if ctx.Err() != nil && !run.Status().Prepared {
		return errors.New("the agent is stopping, and the node is left as it was")
	} else if ctx.Err() != nil {
		return errors.New("the agent is stopping, and goes on with the shutdown when it is back")
	}
	return r.manager.EndSystem(ctx, run)
}

// resumeReboot sees through the one that an earlier process began.
func (r *rebooter) resumeReboot(ctx context.Context, run *journal.Journal) {
	if run == nil || run.Status().Then == "" {
		return
	}
	if status := run.Status(); !status.GoingDown && run.Now() > status.Budget {
		r.manager.Cancel() // there is no time left to stop its pods in order
		return
	}
	_ = r.endSystem(ctx, run) // the report and the log have it
}

// Reboot calls each with every message. Ending ctx ends the wait for a turn, but not a shutdown.
func (c Client) Reboot(ctx context.Context, request Reboot, each func(Progress) error) error {
	body, err := post(ctx, c, "/reboot", request)
	return stream(body, err, each)
}
