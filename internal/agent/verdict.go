package agent

import (
	"context"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/doctor"
	"github.com/winddown-dev/winddown/internal/report"
)

// verdictLife spares logind a call at each scrape.
const verdictLife = 10 * time.Second

// verdict is doctor's, of the node but not its pods.
type verdict struct {
	mu        sync.Mutex
	at        time.Time
	diagnosis *report.Diagnosis
	problems  problemLog
}

func (a *Agent) self(context.Context) (doctor.Agent, error) {
	return doctor.Agent{Mode: a.settings.Mode, Budget: a.settings.Policy.Budget, ShuttingDown: a.manager.Current() != nil}, nil
}

func (a *Agent) describe(ctx context.Context, w http.ResponseWriter, _ struct{}) error {
	self, err := a.self(ctx)
	send(w, self)
	return err
}

func newVerdict(log *zap.Logger) *verdict {
	return &verdict{problems: problemLog{log: log, failed: "cannot examine the node", mended: "examined the node"}}
}

// diagnose returns nil if there is no node to examine, or that failed.
func (a *Agent) diagnose() *report.Diagnosis {
	v := a.verdict
	v.mu.Lock()
	defer v.mu.Unlock()
	if a.host.Logind == nil || time.Since(v.at) < verdictLife {
		return v.diagnosis
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	d, err := doctor.Examine(ctx, doctor.Patient{Root: a.host.Root, Live: &doctor.Live{Logind: a.host.Logind, UnitActive: a.host.UnitActive, Agent: a.self}})
	v.problems.note(err)
	if v.at, v.diagnosis = time.Now(), &d; err != nil {
		v.diagnosis = nil
	}
	return v.diagnosis
}
