package shutdown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

const (
	// leaderTime is how long a reboot waits for a controller that keeps silent, which is
	// enough to elect another leader. Any other shutdown waits for briefTime.
	leaderTime, briefTime = 30 * time.Second, 3 * time.Second
	// askInterval lies between two tries at an API server that fails.
	askInterval = 250 * time.Millisecond
)

// Controller is the way to it. See [cluster.Controller].
type Controller interface {
	AskForTurn(ctx context.Context, request resource.Request) error
	Answer(ctx context.Context, seen string, patience time.Duration) (resource.NodeShutdown, error)
}

// preparation is a shutdown's wait for the controller, with the kubelet still running. It
// changes nothing but the request on the Node.
type preparation struct {
	*shutdown
	host     Host
	settings Settings
	pods     *podList

	// asked is what the Node has, and until is when the wait that it names ends.
	asked resource.Request
	until time.Duration
	// limitFor has the budget and the likely end from which until follows.
	limitFor [2]time.Duration
	// seen is the version that was last read, and answer the last status that is about this shutdown.
	seen   string
	answer resource.Status
	// heardAt is when the controller last showed that it is at work, and reachedAt when the API server last answered.
	heardAt, reachedAt time.Duration
	told               bool
}

// run returns once the shutdown is prepared or called off, or ctx has ended.
func (p *preparation) run(ctx context.Context) {
	ctx, cancel := clock.Until(ctx, p.cancelled)
	defer cancel()
	p.heardAt, p.reachedAt = p.Now(), p.Now()
	for ctx.Err() == nil {
		err := p.exchange(ctx)
		if ctx.Err() != nil || p.conclude(err) {
			return
		} else if err != nil {
			clock.Sleep(ctx, askInterval)
		}
	}
}

// exchange makes sure that the Node has the request, and waits a while for an answer.
// However slow the API server is, it returns when the time for waiting is up.
func (p *preparation) exchange(ctx context.Context) error {
	end := p.heardAt + p.silenceAllowed()
	if p.answer.Stage != "" && p.Status().IsOptional() {
		end = p.until
	} else if p.answer.Stage != "" {
		end = min(end, p.until)
	}
	ctx, stop := context.WithDeadline(ctx, p.At(end))
	defer stop()
	if p.asked.ID == "" { // where no controller is installed, the Node is left alone
		if err := p.listen(ctx, 0); err != nil {
			return err
		}
	}
	before := p.asked
	if err := p.ask(ctx); err != nil || (before.ID != "" && before != p.asked) { // the time for waiting has changed
		return err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	listening, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() { // a further trigger may leave less time
		select {
		case <-p.joined:
			cancel()
		case <-listening.Done():
		}
	})
	patience := leaderTime
	if !p.Status().Returns {
		patience = time.Second // an API server that loses power closes no connection
	}
	if err := p.listen(listening, patience); listening.Err() == nil {
		return err
	}
	return nil
}

// ask writes the request, and again whenever a further trigger has changed it.
func (p *preparation) ask(ctx context.Context) error {
	status := p.Status()
	request := resource.Request{
		ID: resource.RequestID(p.Report().Shutdown.StartedAt), Cause: status.Cause, Refusable: status.IsOptional(), Returns: status.Returns,
		Accept: status.Accept, Order: status.Order, WaitSeconds: p.asked.WaitSeconds,
	}
	until := p.limit(ctx, status)
	if request == p.asked && until > p.until-time.Second {
		return nil
	}
	request.WaitSeconds = int64(max(0, until-p.Now()).Round(time.Second) / time.Second)
	if p.until = until; p.asked.ID == "" {
		p.settings.noteUndo(ctx, p.host.System.BootID())
	}
	if err := p.host.Cluster.AskForTurn(ctx, request); err != nil {
		return err
	}
	p.asked = request
	return nil
}

// limit is when the wait ends. Without time of its own, it has what the pods can spare of the budget.
func (p *preparation) limit(ctx context.Context, status journal.Status) time.Duration {
	ends := [2]time.Duration{status.Budget, status.LikelyEnd}
	known := ends == p.limitFor
	switch p.limitFor = ends; {
	case status.Force:
		return 0
	case known:
		return p.until
	case status.Wait > p.Now() && status.Budget-status.Wait >= status.StopTime && status.LikelyEnd == 0:
		return status.Wait
	}
	policy := policyOf(p.settings, status)
	listing, cancel := context.WithDeadline(context.WithoutCancel(ctx), p.At(policy.StopBudget()))
	defer cancel()
	pods := p.pods.forGraph(p.pods.fresh(listing))
	p.heardAt = max(p.heardAt, p.Now()) // a slow runtime is no silent controller
	return p.Now() + graph.New(pods, policy).Spare(p.Now())
}

func (p *preparation) listen(ctx context.Context, patience time.Duration) error {
	object, err := p.host.Cluster.Answer(ctx, p.seen, patience)
	if err != nil {
		return err
	}
	if p.reachedAt = p.Now(); object.ResourceVersion == p.seen {
		return nil
	} else if p.seen = object.ResourceVersion; p.asked.ID == "" || object.Spec.ID != p.asked.ID {
		return nil
	}
	before := p.answer
	if p.answer, p.heardAt = object.Status, p.Now(); p.answer.Stage == api.StageCalledOff && object.Spec != p.asked {
		p.answer.Stage = api.StageWaiting // it has yet to see that the shutdown can no longer be refused
	}
	if p.asked.Refusable && before.Stage != "" && !before.QueueMovedAt.Equal(p.answer.QueueMovedAt) {
		more := p.Now() + podspec.Seconds(p.asked.WaitSeconds) - p.until
		p.Write(journal.Extended{By: more})
		p.until += more
	}
	if p.answer.Stage != before.Stage || p.answer.Message != before.Message {
		p.Write(journal.Awaited{Turn: journal.Turn{Stage: p.answer.Stage, Message: p.answer.Message}})
		p.settings.Log.Info("the controller answers", zap.String("stage", string(p.answer.Stage)), zap.String("message", p.answer.Message))
		p.tellUsers(ctx)
	}
	return nil
}

// tellUsers explains once why a plain reboot has not happened. It has no command that could.
func (p *preparation) tellUsers(ctx context.Context) {
	if status := p.Status(); p.told || p.answer.Message == "" || status.Cause != api.Logind || status.Wait == 0 {
		return
	}
	p.told = true
	text := fmt.Sprintf("winddown delays the reboot for up to %s, until this node's pods can stop without harm.\n%s\nTo skip the wait, run: winddown reboot --force",
		(p.until - p.Now()).Round(time.Second), p.answer.Message)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := p.host.System.Tell(ctx, text); err != nil {
		p.settings.Log.Warn("cannot tell logged-in users of the wait", zap.Error(err))
	}
}

// isPatient reports whether a shutdown outlasts a change of leader, or of API server.
func isPatient(status journal.Status) bool {
	return (status.Returns || status.IsOptional()) && status.Wait > 0 && !status.Force
}

// silenceAllowed is how long the controller may take over its next word.
func (p *preparation) silenceAllowed() time.Duration {
	status := p.Status()
	allowed := min(briefTime, status.StopTime/10)
	if isPatient(status) {
		allowed = leaderTime
	}
	return allowed + podspec.Seconds(p.answer.RenewalSeconds)
}

// conclude reports whether the wait is over, and then puts the reason into the journal.
func (p *preparation) conclude(err error) bool {
	status, stage := p.Status(), p.answer.Stage
	answered, away := stage != "", err != nil
	if away && answered && (status.Returns || status.IsOptional()) {
		p.heardAt = p.Now() // the API server may be rebooting too, and the controller needs time after that
	}
	switch {
	case stage == api.StageRecovering:
		return p.giveUp(errors.New("its request was taken off the Node"))
	case answered && stage != api.StageCalledOff && !stage.IsAwaited():
		return p.goAhead(nil)
	case errors.Is(err, cluster.ErrNoController) && !answered:
		return p.giveUp(err)
	case stage == api.StageCalledOff:
		return p.giveUp(errors.New(p.answer.Message))
	case answered && p.Now() >= p.until:
		return p.giveUp(fmt.Errorf("the time for waiting ran out in the stage %s: %s", stage, cmp.Or(p.answer.Message, "nothing was in the way")))
	case errors.Is(err, kube.ErrUnreachable) && !status.IsOptional() && !isPatient(status) && (!answered || (!status.Returns && p.Now()-p.reachedAt >= briefTime)):
		return p.giveUp(err)
	case p.Now()-p.heardAt >= p.silenceAllowed() && (!answered || !status.IsOptional()):
		return p.giveUp(cmp.Or(err, cluster.ErrNoAnswer))
	default:
		return false
	}
}

// giveUp calls the shutdown off if it can be refused, and otherwise goes ahead.
func (p *preparation) giveUp(why error) bool {
	if p.Status().IsOptional() {
		p.Write(journal.Awaited{Turn: journal.Turn{Stage: api.StageCalledOff, Message: why.Error(), Check: p.answer.Check, Unanswered: p.answer.Stage == ""}})
	}
	return p.refuse(why) || p.goAhead(why)
}

func (p *preparation) goAhead(despite error) bool {
	if despite != nil && p.answer.Stage == "" {
		despite = journal.Skipped("the agent goes on alone: %w", despite)
	}
	p.Step("", api.Prepare, despite, "the controller gave the node its turn")
	p.Write(journal.Prepared{Prepared: true, Decisions: p.answer.Pods})
	return true
}
