package shutdown

import (
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/timeline"
	"github.com/winddown-dev/winddown/ordering"
)

// entry is one line of the journal. Times count from the shutdown's start.
type entry struct {
	At    time.Duration `json:"at"`
	Begin *beginning    `json:"begin,omitempty"`
	// Admit adds pods to the report, or containers to a pod that is in it.
	Admit   []report.Pod    `json:"admit,omitempty"`
	Planned *report.Seconds `json:"planned,omitempty"`
	Wave    *waveMark       `json:"wave,omitempty"`
	Outcome report.Outcome  `json:"outcome,omitempty"`
	// Untouched has the pods that the kubelet had not begun to stop when it was fenced.
	Untouched []string `json:"untouched,omitempty"`
	CalledOff bool     `json:"calledOff,omitempty"`

	// Pod is the UID that the rest is about. Without it, Step is the node's.
	Pod     string          `json:"pod,omitempty"`
	Step    *report.Step    `json:"step,omitempty"`
	State   report.PodState `json:"state,omitempty"`
	Settled bool            `json:"settled,omitempty"`
	// Event counts from At.
	Event       *ordering.Event `json:"event,omitempty"`
	ContainerID string          `json:"containerID,omitempty"`
	Signal      *signalNote     `json:"signal,omitempty"`
	Exit        *exitNote       `json:"exit,omitempty"`
}

// signalNote says by which path a container was signalled.
type signalNote struct {
	Container string            `json:"container"`
	Path      report.SignalPath `json:"path"`
	Why       string            `json:"why,omitempty"`
}

// exitNote has the code of a container that was seen to end before the runtime knew.
type exitNote struct {
	Container string `json:"container"`
	Code      int32  `json:"code"`
}

type beginning struct {
	Request
	BootID    string        `json:"bootID"`
	StartedAt time.Time     `json:"startedAt"`
	Uptime    time.Duration `json:"uptime"`
}

// waveMark sets a wave's deadline: when it begins, and to the present when it ends.
type waveMark struct {
	Index    int           `json:"index"`
	Name     string        `json:"name"`
	Deadline time.Duration `json:"deadline"`
}

// progress is how far one pod has come.
type progress struct {
	report.Pod
	settled, untouched bool
	startAt            time.Duration
}

func (p *progress) container(name string) *report.Container {
	if i := slices.IndexFunc(p.Containers, func(c report.Container) bool { return c.Name == name }); i >= 0 {
		return &p.Containers[i]
	}
	return nil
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
	hooks     map[string]hookProgress  // by container ID
	deadlines map[int]time.Duration    // by wave
	kills     map[string]time.Duration // when SIGKILL is due, by the ID of a container that has not ended
}

func newLedger(journal func(entry) error, log *zap.Logger) *ledger {
	return &ledger{
		journal: journal, log: log, doc: report.New(report.KindReport, report.Winddown),
		pods: map[string]*progress{}, hooks: map[string]hookProgress{}, deadlines: map[int]time.Duration{}, kills: map[string]time.Duration{},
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
		timeline.Record(&p.Pod, e.At, *e.Event)
		switch kind := e.Event.Kind; {
		case kind == ordering.HookEnded || kind == ordering.Signalled:
			l.hooks[e.ContainerID] = hookProgress{over: true}
		case kind == ordering.HookStarted && l.hooks[e.ContainerID] == hookProgress{}:
			l.hooks[e.ContainerID] = hookProgress{startAt: max(1, e.At+e.Event.At)}
		}
		if _, signalled := l.kills[e.ContainerID]; e.Event.Kind == ordering.Ended {
			delete(l.kills, e.ContainerID)
		} else if e.Event.Kind == ordering.Signalled && !signalled {
			l.kills[e.ContainerID] = e.At + e.Event.At + e.Event.Timeout
		}
	case e.Signal != nil:
		if c := p.container(e.Signal.Container); c != nil {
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
	return progress{timeline.Snapshot(p.Pod), p.settled, p.untouched, p.startAt}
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

func (l *ledger) killsDue() map[string]time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.kills)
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
	return slices.ContainsFunc(l.doc.Shutdown.Steps, func(s report.Step) bool { return s.Phase == phase && s.Result == report.Done })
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
