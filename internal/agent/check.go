package agent

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/problem"
	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
)

// checkTimeout is how long the controller has to give a verdict.
const checkTimeout = 4 * time.Second

var errNoCluster = errors.New("this agent has no API server")

// CheckRequest asks about a plain reboot of the node.
type CheckRequest struct {
	// OfCommand asks about "winddown reboot" instead, which also works where the kubelet keeps its own shutdown.
	OfCommand bool `json:"ofCommand"`
}

// verdicts gets the controller's on this node, and keeps the last one for the metrics.
type verdicts struct {
	// ask is nil without an API server.
	ask func(ctx context.Context, ofCommand bool, patience time.Duration) (resource.Status, error)
	// scraped receives after each scrape.
	scraped chan struct{}

	// asking is held for a question, since the Node has room for only one.
	asking sync.Mutex
	last   atomic.Pointer[verdict]
}

// verdict has no check if there is an error, since an old one might be trusted.
type verdict struct {
	check *api.NodeCheck
	err   error
	at    time.Time
}

// controllerAnswers is not known if the API server did not.
func (v verdict) controllerAnswers() (answers, known bool) {
	silent := errors.Is(v.err, cluster.ErrNoController) || errors.Is(v.err, cluster.ErrNoAnswer)
	return !silent, silent || v.err == nil
}

// get returns a status that has a check, or an error.
func (v *verdicts) get(ctx context.Context, request CheckRequest) (resource.Status, error) {
	if v.ask == nil {
		return resource.Status{}, errNoCluster
	}
	v.asking.Lock()
	defer v.asking.Unlock()
	status, err := v.ask(ctx, request.OfCommand, checkTimeout)
	if err != nil {
		status.Check = nil
	}
	if ctx.Err() == nil && (err != nil || !request.OfCommand) {
		v.last.Store(&verdict{status.Check, err, time.Now()})
	}
	return status, err
}

// silence returns the last question's error, if that shows that no controller answers.
func (v *verdicts) silence(context.Context) error {
	if last := v.last.Load(); last != nil {
		if answers, _ := last.controllerAnswers(); !answers {
			return last.err
		}
	}
	return nil
}

// ServeHTTP answers 200 if a reboot is safe, 409 if it is not, and 503 if it cannot tell.
func (v *verdicts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, err := v.get(r.Context(), CheckRequest{})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if !status.Check.Safe {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusConflict)
	}
	send(w, api.NewRebootCheck(*status.Check))
}

// answer is the same on the control socket.
func (v *verdicts) answer(ctx context.Context, w http.ResponseWriter, request CheckRequest) error {
	status, err := v.get(ctx, request)
	if err == nil {
		send(w, api.NewRebootCheck(*status.Check))
	}
	return err
}

// keep asks for the metrics, while they are scraped. The jitter keeps the agents of a
// cluster, which a rollout starts together, from asking together ever after.
func (v *verdicts) keep(ctx context.Context, interval time.Duration, log *zap.Logger) {
	problems := problem.Log{Logger: log, Failed: "cannot check whether a reboot is safe", Recovered: "checked whether a reboot is safe"}
	for again := true; again; again = clock.Sleep(ctx, wait.Jitter(interval, 0.2)) {
		select {
		case <-v.scraped:
		case <-ctx.Done():
			return
		}
		if _, err := v.get(ctx, CheckRequest{}); ctx.Err() == nil {
			problems.Note(err)
		}
	}
}

// Check has the agent ask the controller for its verdict on this node.
func (c Client) Check(ctx context.Context, request CheckRequest) (api.RebootCheck, error) {
	return last[api.RebootCheck](post(ctx, c, "/check", request))
}
