package agent

import (
	"context"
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

// holder serves "winddown stop --all" and "winddown resume".
type holder struct {
	*core
	observer *observer
	coverage *coverage
	verdicts *verdicts
}

// Refused is the ID of the finding by which a dry run says that the real one would be refused.
const Refused = "shutdown-refused"

func (h *holder) stopAll(ctx context.Context, w http.ResponseWriter, request StopAll) error {
	asked := time.Now()
	pods, err := h.observer.otherPods(ctx)
	if err != nil && len(pods) == 0 {
		return err
	}
	refusal := h.coverage.mayEnforce(ctx)
	policy := h.settings.ShutdownPolicy().Within(request.Deadline)
	checks := refusal == nil && !request.Force && !policy.Hard && !h.manager.Joinable()
	var answer resource.Status
	if checks || request.DryRun {
		answer, _ = h.verdicts.get(ctx, CheckRequest{OfCommand: true}) // without a controller, the agent goes by what it can see
	}
	if checks {
		if err := h.checkBudgets(ctx, pods, answer.Check); err != nil {
			refusal = fmt.Errorf("%w (--force overrides)", err)
		}
	}
	if request.DryRun {
		plan := h.manager.Rehearse(ctx, pods, policy, answer.Pods)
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
	run, err := h.manager.Start(ctx, shutdown.Trigger{Cause: api.Command, Budget: policy.Budget, Hard: policy.Hard, Hold: request.Hold, Force: request.Force})
	if err == nil {
		run.Follow(ctx, func(doc api.Document) bool { return send(w, doc) })
	}
	return err
}

// checkBudgets prefers the controller's verdict, which sees more than dry runs do.
func (h *holder) checkBudgets(ctx context.Context, pods []inventory.Pod, check *api.NodeCheck) error {
	if check == nil {
		return shutdown.CheckBudgets(ctx, h.host.Cluster, pods)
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
func (h *holder) resume(ctx context.Context, w http.ResponseWriter, _ struct{}) error {
	if h.manager.GoingDown() {
		return errors.New("the system is shutting down")
	}
	undone := h.manager.Cancel()
	if undone != nil {
		select {
		case <-undone:
		case <-time.After(h.settings.Policy.Budget + time.Minute):
			return errors.New("the kubelet is not back yet: the agent keeps trying, and its log says why")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	send(w, undone != nil)
	return nil
}
