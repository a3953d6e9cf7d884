package agent

import (
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
	"github.com/winddown-dev/winddown/internal/web"
	"github.com/winddown-dev/winddown/probes"
)

// statusInterval is how soon a watcher hears of a change that is not in the address table.
const statusInterval = 500 * time.Millisecond

// Status is the address table, and what the agent is doing.
type Status struct {
	probes.Addresses
	api.AgentStatus
}

func (a *Agent) statusHandler() http.HandlerFunc {
	return web.Limit(maxWatchers, func(w http.ResponseWriter, r *http.Request) {
		watch, _ := strconv.ParseBool(r.URL.Query().Get("watch"))
		for sent := (Status{}); r.Context().Err() == nil; {
			addresses, changed := a.table.Addresses()
			if now := (Status{addresses, a.status()}); !reflect.DeepEqual(now, sent) {
				if sent = now; !send(w, now) || !watch {
					return
				}
			}
			select {
			case <-changed:
			case <-time.After(statusInterval):
			case <-r.Context().Done():
			}
		}
	})
}

func (a *Agent) status() api.AgentStatus {
	s := api.AgentStatus{Mode: a.settings.Mode, Lock: a.lockStatus(), Fence: api.FenceStatus{Detail: "winddown is not pausing the kubelet"}}
	run := a.manager.Current()
	if run == nil {
		return s
	}
	doc, status := run.Report(), run.Status()
	s.Shutdown = progressOf(doc, status)
	if i := slices.IndexFunc(doc.Shutdown.Steps, func(s api.Step) bool { return s.Phase == api.Fence && s.Result == api.Done }); i >= 0 {
		s.Fence = api.FenceStatus{Up: true, Detail: doc.Shutdown.Steps[i].Detail}
		if run.Finished() && !status.GoingDown && !status.Cancelled {
			s.Fence.Until = run.At(status.HoldFrom + status.Hold).UTC().Truncate(time.Second)
		}
	}
	return s
}

func (a *Agent) lockStatus() api.LockStatus {
	switch {
	case a.settings.Mode != config.Enforce:
		return api.LockStatus{Detail: "the agent only observes"}
	case a.logind == nil:
		return api.LockStatus{Detail: "the agent has no way to logind"}
	}
	lock := api.LockStatus{Held: a.logind.Held(), LimitSeconds: api.SecondsOf(a.logind.Limit())}
	if problem := a.uncovered.Load(); problem != nil && *problem != nil {
		lock.Detail = (*problem).Error()
	}
	return lock
}

func progressOf(doc api.Document, status journal.Status) *api.Progress {
	s := doc.Shutdown
	p := &api.Progress{Cause: s.Cause, Outcome: s.Outcome, StartedAt: s.StartedAt, BudgetSeconds: s.BudgetSeconds, GoingDown: status.GoingDown, Pods: len(doc.Pods)}
	if p.Stage, p.WaitingFor = status.Turn.Stage, status.Turn.Message; status.Prepared {
		p.Stage, p.WaitingFor = api.StageStopping, ""
	} else if p.Stage == "" {
		p.Stage, p.WaitingFor = api.StageWaiting, "The controller has not answered yet."
	}
	if status.Cancelled {
		p.Outcome = api.Cancelled
	}
	if len(doc.Waves) > 0 {
		p.Wave = doc.Waves[len(doc.Waves)-1].Name
	}
	for _, pod := range doc.Pods {
		if pod.State == api.Stopped {
			p.Stopped++
		}
	}
	return p
}
