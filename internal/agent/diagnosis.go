package agent

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/problem"
)

// diagnosisMaxAge spares logind a call at each scrape.
const diagnosisMaxAge = 10 * time.Second

// examiner describes the agent to doctor, and keeps doctor's last diagnosis of the node, without its pods.
type examiner struct {
	*core
	observer  *observer
	coverage  *coverage
	verdicts  *verdicts
	reloading atomic.Bool

	mu        sync.Mutex
	at        time.Time
	diagnosis *api.Diagnosis
	problems  problem.Log
}

func (e *examiner) self(context.Context) (doctor.Agent, error) {
	self := doctor.Agent{Mode: e.settings.Mode, Budget: e.settings.Policy.Budget, ShuttingDown: e.manager.Current() != nil}
	if self.ReplacesKubelet = e.settings.ReplacesKubelet(); self.ReplacesKubelet {
		if problem := e.coverage.uncovered.Load(); problem != nil && *problem != nil {
			self.Uncovered = (*problem).Error()
		}
	}
	if e.refused != nil {
		self.Refused = e.refused.Error()
	}
	if e.reloading.Load() {
		return self, errors.New("the agent is reloading")
	}
	return self, nil
}

func (e *examiner) describe(ctx context.Context, w http.ResponseWriter, _ struct{}) error {
	self, err := e.self(ctx)
	if err == nil {
		send(w, self)
	}
	return err
}

// diagnose returns nil if there is no node to examine, or that failed.
func (e *examiner) diagnose() *api.Diagnosis {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.host.Logind == nil || time.Since(e.at) < diagnosisMaxAge {
		return e.diagnosis
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	d, err := doctor.Examine(ctx, doctor.Node{Root: e.host.Root, Live: &doctor.Live{
		Logind: e.host.Logind, UnitActive: e.host.UnitActive, Agent: e.self, Fence: e.host.CheckFence,
		Kubelet: e.host.Kubelet, KubeletUnit: e.settings.KubeletUnit,
		// What the agent knows already stands in for these three, so that a scrape costs the API server nothing.
		Runtime:     errorUnless(e.observer.runtimeUp.Load, "the agent cannot list its containers"),
		Controller:  e.verdicts.silence,
		Credentials: errorUnless(e.host.Watch.Connected, "the agent cannot watch this node's pods"),
	}})
	e.problems.Note(err)
	if e.at, e.diagnosis = time.Now(), &d; err != nil {
		e.diagnosis = nil
	}
	return e.diagnosis
}

func errorUnless(ok func() bool, text string) func(context.Context) error {
	return func(context.Context) error {
		if !ok() {
			return errors.New(text)
		}
		return nil
	}
}
