package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/check"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/kube"
)

const (
	checkTimeout = 45 * time.Second
	// mostNodesToCheck is the largest cluster whose agents check without being asked. Each
	// check lists all Nodes, so the cost of that grows with the square of their number.
	mostNodesToCheck = 250
)

var errNoCluster = errors.New("this agent has no API server")

// verdict is what the metrics show of the last check.
type verdict struct {
	api.NodeCheck
	at time.Time
}

// check judges a reboot of this node, by the agent's own settings and measurements.
func (a *Agent) check(ctx context.Context, moreTime time.Duration) (api.NodeCheck, error) {
	if a.host.View == nil {
		return api.NodeCheck{}, errNoCluster
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	view, err := a.host.View(ctx)
	if err != nil {
		return api.NodeCheck{}, err
	}
	s := a.settings.Under(a.host.Fence.Profile(ctx))
	doc, err := check.Run(ctx, view, check.Query{
		Names: []string{a.host.Specs.Identity().NodeName}, MoreTime: moreTime,
		Settings: &check.Settings{Policy: s.ShutdownPolicy(), Release: s.Releases(), Enforce: s.Mode == config.Enforce, Learned: a.history.Apply},
	})
	if err != nil {
		return api.NodeCheck{}, kube.WithRoleHint(err)
	}
	return doc.Nodes[0], nil
}

// checkAndKeep leaves no verdict behind if it fails, since an old one might be trusted.
func (a *Agent) checkAndKeep(ctx context.Context) (api.NodeCheck, error) {
	result, err := a.check(ctx, 0)
	if err == nil {
		a.verdict.Store(&verdict{result, time.Now()})
	} else if ctx.Err() == nil {
		a.verdict.Store(nil)
	}
	return result, err
}

// serveCheck answers 200 if a reboot is safe, 409 if it is not, and 503 if it cannot tell.
func (a *Agent) serveCheck(w http.ResponseWriter, r *http.Request) {
	result, err := a.checkAndKeep(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if !result.Safe {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusConflict)
	}
	send(w, api.NewRebootCheck(result))
}

// keepVerdict checks for the metrics, while they are scraped. The nodes of a cluster spread
// their checks out, to about one a second.
func (a *Agent) keepVerdict(ctx context.Context) {
	problems := problemLog{log: a.log, failed: "cannot check whether a reboot is safe", recovered: "checked whether a reboot is safe"}
	for again := true; again; again = clock.Sleep(ctx, a.settings.CheckInterval) {
		select {
		case <-a.scraped:
		case <-ctx.Done():
			return
		}
		nodes, err := a.countNodes(ctx)
		if err != nil || nodes > mostNodesToCheck {
			a.verdict.Store(nil)
		} else if clock.Sleep(ctx, rand.N(time.Duration(nodes+1)*time.Second)) && a.manager.Current() == nil { //nolint:gosec // it only spreads the load
			_, err = a.checkAndKeep(ctx)
		}
		if ctx.Err() == nil {
			problems.note(err)
		}
	}
}

func (a *Agent) countNodes(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	view, err := a.host.View(ctx)
	if err != nil {
		return 0, err
	}
	nodes, err := view.CountNodes(ctx)
	return nodes, kube.WithRoleHint(err)
}
