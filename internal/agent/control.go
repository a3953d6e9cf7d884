package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

// StopAll is the request behind "winddown stop --all".
type StopAll struct {
	DryRun bool `json:"dryRun"`
	// Force overrides disruption budgets.
	Force bool          `json:"force"`
	Hold  time.Duration `json:"hold"`
	// Deadline, if positive, is how long the machine has left. If that is no
	// more than the budget, no disruption budget can put the shutdown off.
	Deadline time.Duration `json:"deadline,omitempty"`
}

// controlRoutes are served on the unix socket, to the CLI of the same release.
func (a *Agent) controlRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /stop-all", action(a.stopAll))
	mux.Handle("POST /reboot", action(a.reboot))
	mux.Handle("POST /check", action(a.verdicts.answer))
	mux.Handle("POST /system-stop", action(a.systemStop))
	mux.Handle("POST /resume", action(a.resume))
	mux.Handle("POST /stopping", action(a.markStopping))
	mux.Handle("POST /reload", action(a.reload))
	mux.Handle("POST /describe", action(a.describe))
	return mux
}

// action decodes a request for f, which returns an error only before it has answered.
func action[T any](f func(context.Context, http.ResponseWriter, T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request T
		body, err := readBody(r.Body)
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		if err == nil {
			err = f(r.Context(), w, request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	}
}

// Refused is the ID of the finding by which a dry run says that the real one would be refused.
const Refused = "shutdown-refused"

func (a *Agent) stopAll(ctx context.Context, w http.ResponseWriter, request StopAll) error {
	asked := time.Now()
	pods, err := a.otherPods(ctx)
	if err != nil && len(pods) == 0 {
		return err
	}
	refusal := a.mayEnforce(ctx)
	policy := a.settings.ShutdownPolicy().Within(request.Deadline)
	checks := refusal == nil && !request.Force && !policy.Hard && !a.manager.Joinable()
	var answer resource.Status
	if checks || request.DryRun {
		answer, _ = a.verdicts.get(ctx, CheckRequest{OfCommand: true}) // without a controller, the agent goes by what it can see
	}
	if checks {
		if err := a.checkBudgets(ctx, pods, answer.Check); err != nil {
			refusal = fmt.Errorf("%w (--force overrides)", err)
		}
	}
	if request.DryRun {
		plan := a.manager.Rehearse(ctx, pods, policy, answer.Pods)
		if refusal != nil {
			plan.Findings = append(plan.Findings, api.Finding{ID: Refused, Severity: api.Error, Message: "The shutdown would be refused: " + refusal.Error() + "."})
		}
		send(w, plan)
		return nil
	} else if refusal != nil {
		return refusal
	}
	if policy.Hard {
		policy.Budget = max(time.Second, policy.Budget-time.Since(asked).Truncate(100*time.Millisecond))
	}
	run, err := a.manager.Start(ctx, shutdown.Trigger{Cause: api.Command, Budget: policy.Budget, Hard: policy.Hard, Hold: request.Hold, Force: request.Force})
	if err == nil {
		run.Follow(ctx, func(doc api.Document) bool { return send(w, doc) })
	}
	return err
}

// checkBudgets prefers the controller's verdict, which sees more than dry runs do.
func (a *Agent) checkBudgets(ctx context.Context, pods []inventory.Pod, check *api.NodeCheck) error {
	if check == nil {
		return shutdown.CheckBudgets(ctx, a.host.Cluster, pods)
	}
	var objections []error
	for _, f := range check.Errors() {
		if f.ID == graph.ExhaustedFinding {
			objections = append(objections, errors.New(f.Sentence()))
		}
	}
	return errors.Join(objections...)
}

// resume answers whether there was anything to undo.
func (a *Agent) resume(ctx context.Context, w http.ResponseWriter, _ struct{}) error {
	if a.manager.GoingDown() {
		return errors.New("the system is shutting down")
	}
	undone := a.manager.Cancel()
	if undone != nil {
		select {
		case <-undone:
		case <-time.After(a.settings.Policy.Budget + time.Minute):
			return errors.New("the kubelet is not back yet: the agent keeps trying, and its log says why")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	send(w, undone != nil)
	return nil
}

// markStopping shows pods as terminating for as long as the request is open,
// so that the mark cannot outlive the command that is stopping them.
func (a *Agent) markStopping(ctx context.Context, w http.ResponseWriter, uids []string) error {
	mark := func(delta int) {
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, uid := range uids {
			if a.stopping[uid] += delta; a.stopping[uid] == 0 {
				delete(a.stopping, uid)
			}
		}
	}
	mark(1)
	a.updateTable()
	send(w, true)
	<-ctx.Done()
	_ = a.refresh(context.WithoutCancel(ctx)) // to see what the command has done; the loop reports a failure
	mark(-1)
	a.updateTable()
	return nil
}
