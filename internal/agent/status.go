package agent

import (
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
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

func (s *server) statusHandler() http.HandlerFunc {
	return web.Limit(maxWatchers, func(w http.ResponseWriter, r *http.Request) {
		watch, _ := strconv.ParseBool(r.URL.Query().Get("watch"))
		for sent := (Status{}); r.Context().Err() == nil; {
			addresses, changed := s.observer.table.Addresses()
			if now := (Status{addresses, s.status()}); !reflect.DeepEqual(now, sent) {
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

func (s *server) status() api.AgentStatus {
	state := api.AgentStatus{Mode: s.settings.Mode, Lock: s.coverage.lockStatus(), Fence: api.FenceStatus{Detail: "winddown is not pausing the kubelet"}}
	run := s.manager.Current()
	if run == nil {
		return state
	}
	doc, status := run.Report(), run.Status()
	state.Shutdown = progressOf(doc, status)
	if i := slices.IndexFunc(doc.Shutdown.Steps, func(step api.Step) bool { return step.Phase == api.Fence && step.Result == api.Done }); i >= 0 {
		state.Fence = api.FenceStatus{Up: true, Detail: doc.Shutdown.Steps[i].Detail}
		if run.Finished() && !status.GoingDown && !status.Cancelled {
			state.Fence.Until = run.At(status.HoldFrom + status.Hold).UTC().Truncate(time.Second)
		}
	}
	return state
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
