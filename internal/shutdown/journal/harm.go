package journal

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
)

// Harmed is something that users lost. Only the first of a kind counts for each subject.
type Harmed struct {
	Harm api.Harm `json:"harm"`
}

func (e Harmed) apply(s *folded, _ time.Duration) {
	if !s.has(e.Harm) {
		s.doc.Shutdown.Harm = append(s.doc.Shutdown.Harm, e.Harm)
	}
}

func (s *folded) has(h api.Harm) bool {
	return slices.ContainsFunc(s.doc.Shutdown.Harm, func(other api.Harm) bool { return other.ID == h.ID && other.Subject == h.Subject })
}

// Harm records and logs h, unless it is known.
func (j *Journal) Harm(h api.Harm) {
	j.mu.Lock()
	known := j.state.has(h)
	j.mu.Unlock()
	if !known {
		j.Write(Harmed{h})
		j.log.Warn(h.Message, zap.String("harm", string(h.ID)))
	}
}

// harmToContainers follows from how they ended, and so needs no events of its own.
func harmToContainers(doc api.Document) (harm []api.Harm) {
	for _, p := range doc.Pods {
		for _, c := range p.Containers {
			if id := api.HarmTo(c, p, doc.Shutdown.Outcome); id != "" {
				subject := "Container " + p.Key() + "/" + c.Name
				what := map[api.HarmID]string{api.HarmKilled: " was killed.", api.HarmLeftRunning: " was left running."}[id]
				harm = append(harm, api.Harm{ID: id, Subject: subject, Namespace: p.Namespace, Pod: p.Name, Message: subject + what})
			}
		}
	}
	return harm
}
