package shutdown

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/report/timeline"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// progress is how far one pod has come.
type progress struct {
	report.Pod
	settled, untouched bool
	startAt, limit     time.Duration
	deletedAt          *time.Duration
}

func (p progress) container(name string) *report.Container {
	if i := slices.IndexFunc(p.Containers, func(c report.Container) bool { return c.Name == name }); i >= 0 {
		return &p.Containers[i]
	}
	return nil
}

// runs reports whether a container was running, and has not been seen to end.
func (p progress) runs(name string) bool {
	c := p.container(name)
	return c != nil && c.EndAt == nil
}

// result is empty if the pod has not been through that phase.
func (p progress) result(phase report.Phase) report.Result { return resultOf(p.Steps, phase) }

func resultOf(steps []report.Step, phase report.Phase) report.Result {
	if i := slices.IndexFunc(steps, func(s report.Step) bool { return s.Phase == phase }); i >= 0 {
		return steps[i].Result
	}
	return ""
}

// hookProgress is how far one container's hook has come.
type hookProgress struct {
	startAt time.Duration
	over    bool
}

// ledger is what a shutdown has done. It changes only by entries, so that
// replaying the journal after a crash gives the same ledger.
type ledger struct {
	journal func(entry) error
	log     *zap.Logger

	mu        sync.Mutex
	doc       report.Document // without its pods
	order     []string
	pods      map[string]*progress
	hooks     map[string]hookProgress // by container ID
	deadlines map[int]time.Duration   // by wave
}

func newLedger(journal func(entry) error, log *zap.Logger) *ledger {
	return &ledger{
		journal: journal, log: log, doc: report.New(report.KindReport, report.Winddown),
		pods: map[string]*progress{}, hooks: map[string]hookProgress{}, deadlines: map[int]time.Duration{},
	}
}

// write goes on without the journal if it must: a full disk is no reason to
// leave pods to be killed.
func (l *ledger) write(e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.journal(e); err != nil {
		l.log.Error("cannot write the journal", zap.Error(err))
	}
	l.apply(e)
}

func (l *ledger) apply(e entry) {
	l.doc.Seconds = max(l.doc.Seconds, report.SecondsOf(e.At))
	for _, p := range e.Admit {
		l.admit(p)
	}
	for _, uid := range e.Untouched {
		if p := l.pods[uid]; p != nil {
			p.untouched = true
		}
	}
	for uid, at := range e.Deleted {
		if p := l.pods[uid]; p != nil {
			p.deletedAt = &at
		}
	}
	if p := l.pods[e.Pod]; p != nil {
		l.applyToPod(p, e)
		return
	}
	switch s := l.doc.Shutdown; {
	case e.Begin != nil:
		l.doc.Shutdown = &report.Shutdown{
			Cause: e.Begin.Cause, Outcome: report.Unfinished, BootID: e.Begin.BootID, StartedAt: e.Begin.StartedAt,
			BudgetSeconds: report.SecondsOf(e.Begin.Budget), Steps: []report.Step{},
		}
	case e.Wave != nil:
		if _, begun := l.deadlines[e.Wave.Index]; !begun {
			l.doc.Waves = append(l.doc.Waves, report.Wave{Wave: e.Wave.Index, Name: e.Wave.Name, Start: report.SecondsOf(e.At)})
		}
		l.doc.Waves[slices.IndexFunc(l.doc.Waves, func(w report.Wave) bool { return w.Wave == e.Wave.Index })].End = report.SecondsOf(min(e.At, e.Wave.Deadline))
		l.deadlines[e.Wave.Index] = e.Wave.Deadline
	case s == nil:
	case e.Planned != nil:
		s.PlannedSeconds = *e.Planned
	case e.Step != nil:
		s.Steps = withStep(s.Steps, *e.Step)
	case e.Outcome != "":
		s.Outcome = e.Outcome
	}
}

func (l *ledger) admit(pod report.Pod) {
	p := l.pods[pod.UID]
	if p == nil {
		l.pods[pod.UID], l.order = &progress{Pod: pod}, append(l.order, pod.UID)
		return
	}
	for _, c := range pod.Containers {
		if p.container(c.Name) == nil {
			p.Containers = append(p.Containers, c)
		}
	}
}

func (l *ledger) applyToPod(p *progress, e entry) {
	switch {
	case e.Event != nil:
		event := *e.Event
		if c := p.container(event.Container); c != nil && c.KillAt != nil && event.ExitCode == runtime.ExitKilled {
			// A driver that resumed the stop may not know that SIGKILL was due.
			event.Killed = event.Killed || e.At+event.At > c.KillAt.Duration()-time.Second
		}
		timeline.Record(&p.Pod, e.At, event)
		switch kind := e.Event.Kind; {
		case kind == ordering.HookEnded || kind == ordering.Signalled:
			l.hooks[e.ContainerID] = hookProgress{over: true}
		case kind == ordering.HookStarted && l.hooks[e.ContainerID] == hookProgress{}:
			l.hooks[e.ContainerID] = hookProgress{startAt: max(1, e.At+e.Event.At)}
		}
	case e.Signal != nil:
		if c := p.container(e.Signal.Container); c != nil && c.SignalPath == "" {
			c.SignalPath, c.WhyCRI = e.Signal.Path, e.Signal.Why
		}
	case e.Exit != nil:
		if c := p.container(e.Exit.Container); c != nil {
			c.ExitCode = &e.Exit.Code
		}
	case e.Step != nil:
		p.Steps = withStep(p.Steps, *e.Step)
	case e.Settled:
		p.settled = true
	case e.State != "":
		if e.State == report.Stopping && p.State.Before(report.Stopping) {
			p.startAt, p.StartAt, p.Seconds = e.At, report.SecondsOf(e.At), report.SecondsOf(e.At)
			if p.limit = e.Limit; e.Limit < time.Duration(p.GracePeriodSeconds)*time.Second {
				p.LimitSeconds = report.SecondsOf(e.Limit)
			}
		}
		if e.State == report.LeftRunning {
			p.Seconds = report.SecondsOf(e.At)
		}
		p.State = e.State
	}
}

// withStep keeps the latest result of each phase.
func withStep(steps []report.Step, step report.Step) []report.Step {
	return append(slices.DeleteFunc(slices.Clone(steps), func(s report.Step) bool { return s.Phase == step.Phase }), step)
}

// pod returns a copy of a pod's progress, which is zero if it was never admitted.
func (l *ledger) pod(uid string) progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.pods[uid]
	if p == nil {
		return progress{}
	}
	copied := *p
	copied.Containers, copied.Steps = slices.Clone(p.Containers), slices.Clone(p.Steps)
	return copied
}

// state is the part of pod that is cheap to ask for.
func (l *ledger) state(uid string) report.PodState {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.pods[uid]; p != nil {
		return p.State
	}
	return ""
}

func (l *ledger) hook(containerID string) hookProgress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hooks[containerID]
}

func (l *ledger) deadline(wave int) (time.Duration, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	deadline, begun := l.deadlines[wave]
	return deadline, begun
}

// done reports whether a phase of the node's has succeeded.
func (l *ledger) done(phase report.Phase) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return resultOf(l.doc.Shutdown.Steps, phase) == report.Done
}

// replay is false if the entries are not those of a shutdown.
func (l *ledger) replay(entries []entry) bool {
	for _, e := range entries {
		l.apply(e)
	}
	return l.doc.Shutdown != nil && entries[0].Begin != nil
}

func (l *ledger) report() report.Document {
	l.mu.Lock()
	defer l.mu.Unlock()
	doc := l.doc
	doc.Waves, doc.Pods = slices.Clone(doc.Waves), make([]report.Pod, len(l.order))
	if doc.Shutdown != nil {
		doc.Shutdown = new(*doc.Shutdown)
	}
	for i, uid := range l.order {
		doc.Pods[i] = timeline.Snapshot(l.pods[uid].Pod)
		doc.Seconds = max(doc.Seconds, doc.Pods[i].Seconds)
	}
	return doc
}
