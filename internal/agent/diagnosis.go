package agent

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/doctor"
)

// diagnosisMaxAge spares logind a call at each scrape.
const diagnosisMaxAge = 10 * time.Second

// diagnosisCache has doctor's last diagnosis of the node, without its pods.
type diagnosisCache struct {
	mu        sync.Mutex
	at        time.Time
	diagnosis *api.Diagnosis
	problems  problemLog
}

func (a *Agent) self(context.Context) (doctor.Agent, error) {
	self := doctor.Agent{Mode: a.settings.Mode, Budget: a.settings.Policy.Budget, ShuttingDown: a.manager.Current() != nil}
	if self.ReplacesKubelet = a.settings.ReplacesKubelet(); self.ReplacesKubelet {
		if problem := a.uncovered.Load(); problem != nil && *problem != nil {
			self.Uncovered = (*problem).Error()
		}
	}
	if a.refused != nil {
		self.Refused = a.refused.Error()
	}
	if a.reloading.Load() {
		return self, errors.New("the agent is reloading")
	}
	return self, nil
}

func (a *Agent) describe(ctx context.Context, w http.ResponseWriter, _ struct{}) error {
	self, err := a.self(ctx)
	if err == nil {
		send(w, self)
	}
	return err
}

// diagnose returns nil if there is no node to examine, or that failed.
func (a *Agent) diagnose() *api.Diagnosis {
	c := &a.diagnosis
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.host.Logind == nil || time.Since(c.at) < diagnosisMaxAge {
		return c.diagnosis
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	d, err := doctor.Examine(ctx, doctor.Node{Root: a.host.Root, Live: &doctor.Live{
		Logind: a.host.Logind, UnitActive: a.host.UnitActive, Agent: a.self, Fence: a.host.CheckFence,
		Kubelet: a.host.Kubelet, KubeletUnit: a.settings.KubeletUnit,
		// What the agent knows already stands in for these three, so that a scrape costs the API server nothing.
		Runtime:     errorUnless(a.runtimeUp.Load, "the agent cannot list its containers"),
		Controller:  a.verdicts.silence,
		Credentials: errorUnless(a.host.Watch.Connected, "the agent cannot watch this node's pods"),
	}})
	c.problems.note(err)
	if c.at, c.diagnosis = time.Now(), &d; err != nil {
		c.diagnosis = nil
	}
	return c.diagnosis
}

func errorUnless(ok func() bool, text string) func(context.Context) error {
	return func(context.Context) error {
		if !ok() {
			return errors.New(text)
		}
		return nil
	}
}
