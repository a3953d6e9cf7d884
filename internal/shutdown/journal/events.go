package journal

import (
	"cmp"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

// Event is something that a shutdown did or saw. An event's Pod is a UID.
type Event interface {
	apply(s *folded, at time.Duration)
}

// Trigger is what sets a node's shutdown off.
type Trigger struct {
	Cause  api.Cause     `json:"cause"`
	Budget time.Duration `json:"budget"`
	// Wait is the part of the budget that is only for waiting until the node has its turn, and is prepared.
	Wait time.Duration `json:"wait,omitempty"`
	// Returns means that the machine is known to boot again.
	Returns bool `json:"returns,omitempty"`
	// Accept has the IDs of findings that are no obstacle, separated by commas.
	Accept string `json:"accept,omitempty"`
	// Order is the ID of the order that a roll gave for it, if one did.
	Order string `json:"order,omitempty"`
	// Hard means that the machine is gone when the budget ends.
	Hard bool `json:"hard,omitempty"`
	// LikelyEnd, if set, is when the machine may be gone. See [graph.Policy].
	LikelyEnd time.Duration `json:"likelyEnd,omitempty"`
	// Hold is how long the node then stays fenced, unless the system stops.
	Hold time.Duration `json:"hold"`
	// GoingDown means that the machine follows its pods, so no kubelet will be back in this boot.
	GoingDown bool `json:"goingDown,omitempty"`
	// Force has no pod wait for a disruption budget.
	Force bool `json:"force,omitempty"`
	// Then is the reboot or the poweroff that winddown asks systemd for once the pods have stopped.
	Then api.Cause `json:"then,omitempty"`
}

// Begun is the first event of a node's shutdown.
type Begun struct {
	Begin Beginning `json:"begin"`
}

// Beginning is a trigger, and when it came.
type Beginning struct {
	Trigger
	BootID    string        `json:"bootID"`
	StartedAt time.Time     `json:"startedAt"`
	Uptime    time.Duration `json:"uptime"`
	// Userspace tells one life of the system from the next, if a soft reboot lies between.
	Userspace string `json:"userspace,omitempty"`
	// Marked is false if a release without marks wrote the journal.
	Marked bool `json:"marked,omitempty"`
}

func (e Begun) apply(s *folded, _ time.Duration) {
	b := e.Begin
	s.status.Trigger, s.status.Userspace, s.status.StopTime = b.Trigger, b.Userspace, b.Budget-b.Wait
	// Earlier releases wrote only the cause.
	s.status.GoingDown = b.GoingDown || b.Cause == api.Logind || b.Cause == api.SystemStop
	s.doc.Shutdown = &api.Shutdown{
		Cause: b.Cause, Outcome: api.Unfinished, BootID: b.BootID, StartedAt: b.StartedAt,
		BudgetSeconds: api.SecondsOf(b.Budget), Steps: []api.Step{},
	}
}

// Joined is a further trigger. The earlier deadline holds, and the later hold, but
// nothing takes back that the system is going down.
type Joined struct {
	Trigger Trigger `json:"joined"`
}

func (e Joined) apply(s *folded, at time.Duration) {
	if s.doc.Shutdown.Outcome == api.Unfinished {
		s.status.Hard = s.status.Hard || (e.Trigger.Hard && at+e.Trigger.Budget < s.status.Budget)
		if e.Trigger.LikelyEnd > 0 && s.status.LikelyEnd == 0 {
			s.status.LikelyEnd = at + e.Trigger.LikelyEnd
		}
		s.status.Noticed = s.status.Noticed || e.Trigger.Cause == api.Notice
		s.status.Wait = min(s.status.Wait, at+e.Trigger.Wait)
		if e.Trigger.GoingDown || e.Trigger.Then != "" || e.Trigger.Cause == api.Notice {
			s.status.Returns = e.Trigger.Returns && !s.status.Noticed
		}
		s.status.Budget = min(s.status.Budget, at+e.Trigger.Budget)
		s.doc.Shutdown.BudgetSeconds = api.SecondsOf(s.status.Budget)
	}
	s.status.Force, s.status.Then = s.status.Force || e.Trigger.Force, cmp.Or(e.Trigger.Then, s.status.Then)
	if e.Trigger.GoingDown || !s.status.GoingDown {
		s.status.Hold, s.status.HoldFrom, s.status.GoingDown = e.Trigger.Hold, at, e.Trigger.GoingDown
	}
}

// Cancelled calls the shutdown off.
type Cancelled struct {
	Cancelled bool `json:"calledOff"`
	// Why is empty if somebody asked for it.
	Why string `json:"why,omitempty"`
	// IfOptional makes it void if the shutdown can no longer be refused.
	IfOptional bool `json:"ifOptional,omitempty"`
}

func (e Cancelled) apply(s *folded, _ time.Duration) {
	if e.IfOptional && !s.status.IsOptional() {
		return
	}
	s.status.Cancelled, s.status.WhyCancelled = true, cmp.Or(s.status.WhyCancelled, e.Why)
}

// Concluded follows the last phase.
type Concluded struct {
	Outcome api.Outcome `json:"outcome"`
}

func (e Concluded) apply(s *folded, at time.Duration) {
	s.doc.Shutdown.Outcome, s.status.HoldFrom = e.Outcome, max(s.status.HoldFrom, min(at, s.status.Budget))
}

// Admitted adds pods to the report, or containers to pods that are in it.
type Admitted struct {
	Pods     []api.Pod     `json:"admit"`
	Planned  *api.Seconds  `json:"planned,omitempty"`
	Findings []api.Finding `json:"findings,omitempty"`
}

func (e Admitted) apply(s *folded, _ time.Duration) {
	for _, pod := range e.Pods {
		if p := s.pod(pod.UID); p.UID == "" {
			p.Pod, s.order = timeline.Snapshot(pod), append(s.order, pod.UID)
		}
		for _, c := range pod.Containers {
			if p := s.pods[pod.UID]; p.Container(c.Name) == nil {
				p.Containers = append(p.Containers, c)
			}
		}
	}
	if s.doc.Findings = append(s.doc.Findings, e.Findings...); e.Planned != nil && s.doc.Shutdown != nil {
		s.doc.Shutdown.PlannedSeconds = *e.Planned
	}
}

// Fenced says how far the kubelet had come when it was paused.
type Fenced struct {
	// Untouched has the pods that it had not begun to stop, and Unseen those among
	// them that were deleted.
	Untouched []string `json:"untouched"`
	Unseen    []string `json:"unseen,omitempty"`
	// Deleted has, for the others, when it had begun.
	Deleted map[string]time.Duration `json:"deleted,omitempty"`
}

func (e Fenced) apply(s *folded, _ time.Duration) {
	for _, uid := range e.Untouched {
		s.pod(uid).Untouched = true
	}
	for _, uid := range e.Unseen {
		s.pod(uid).Unseen = true
	}
	for uid, at := range e.Deleted {
		s.pod(uid).DeletedAt = &at
	}
}

// WaveTimed sets a wave's deadline: as it begins, and to the present as it ends.
type WaveTimed struct {
	Wave Wave `json:"wave"`
}

// Wave is one of the policy's.
type Wave struct {
	Index    int           `json:"index"`
	Name     string        `json:"name"`
	Deadline time.Duration `json:"deadline"`
}

func (e WaveTimed) apply(s *folded, at time.Duration) {
	if _, begun := s.deadlines[e.Wave.Index]; !begun {
		s.doc.Waves = append(s.doc.Waves, api.Wave{Wave: e.Wave.Index, Name: e.Wave.Name, Start: api.SecondsOf(at)})
	}
	for i, w := range s.doc.Waves {
		if w.Wave == e.Wave.Index {
			s.doc.Waves[i].End = api.SecondsOf(min(at, e.Wave.Deadline))
		}
	}
	s.deadlines[e.Wave.Index] = e.Wave.Deadline
}

// StepTaken is how a phase went, for a pod or, without one, for the node.
type StepTaken struct {
	Pod  string   `json:"pod,omitempty"`
	Step api.Step `json:"step"`
}

func (e StepTaken) apply(s *folded, _ time.Duration) {
	if e.Pod == "" {
		s.status.Prepared = s.status.Prepared || e.Step.Phase == api.Announce // earlier releases began with that
		s.doc.Shutdown.Steps = withStep(s.doc.Shutdown.Steps, e.Step)
	} else {
		s.pod(e.Pod).Steps = withStep(s.pod(e.Pod).Steps, e.Step)
	}
}

// Reached moves a pod on.
type Reached struct {
	Pod   string       `json:"pod"`
	State api.PodState `json:"state"`
	// Limit goes with the state Stopping. See [ordering.Pod].
	Limit time.Duration `json:"limit,omitempty"`
}

func (e Reached) apply(s *folded, at time.Duration) {
	p := s.pod(e.Pod)
	if e.State == api.Stopping && p.State.Before(api.Stopping) {
		p.BegunAt, p.StartAt, p.Seconds = at, api.SecondsOf(at), api.SecondsOf(at)
		if p.Limit = e.Limit; e.Limit < time.Duration(p.GracePeriodSeconds)*time.Second {
			p.LimitSeconds = api.SecondsOf(e.Limit)
		}
	}
	if p.State = e.State; e.State == api.LeftRunning {
		p.Seconds = api.SecondsOf(at)
	}
}

// Settled means that a pod was withdrawn ahead of its wave, and its traffic has gone.
type Settled struct {
	Pod     string `json:"pod"`
	Settled bool   `json:"settled"`
}

func (e Settled) apply(s *folded, _ time.Duration) { s.pod(e.Pod).Settled = true }

// ContainerStep is a step in a container's stop. Its Event counts from its own time.
type ContainerStep struct {
	Pod         string         `json:"pod"`
	Event       ordering.Event `json:"event"`
	ContainerID string         `json:"containerID,omitempty"`
	// KubeletsHook means that the hook that starts is only a wait for the kubelet's.
	KubeletsHook bool `json:"kubeletsHook,omitempty"`
}

func (e ContainerStep) apply(s *folded, at time.Duration) {
	p, event := s.pod(e.Pod), e.Event
	c := p.Container(event.Container)
	if c != nil && c.KillAt != nil && event.ExitCode == runtime.ExitKilled {
		// A driver that resumed the stop may not know that SIGKILL was due.
		event.Killed = event.Killed || at+event.At > c.KillAt.Duration()-time.Second
	}
	if c != nil && c.PreStop == nil && event.Kind == ordering.HookStarted {
		c.PreStop = &api.Hook{Start: api.SecondsOf(at + event.At), ByKubelet: e.KubeletsHook}
	}
	timeline.Record(&p.Pod, at, event)

	progress := s.containers[e.ContainerID]
	progress.Pod, progress.Name = e.Pod, event.Container
	switch event.Kind {
	case ordering.HookStarted:
		if progress.HookAt == 0 {
			progress.HookAt = max(1, at+event.At)
		}
	case ordering.HookEnded, ordering.Signalled:
		progress.HookOver = true
	case ordering.Ended:
		progress.Ended = true
	}
	s.containers[e.ContainerID] = progress
}

// SignalSent says by which path a container was signalled.
type SignalSent struct {
	Pod    string `json:"pod"`
	Signal Signal `json:"signal"`
}

// Signal is a container's. Why says what ruled the direct path out.
type Signal struct {
	Container string         `json:"container"`
	Path      api.SignalPath `json:"path"`
	Why       string         `json:"why,omitempty"`
}

func (e SignalSent) apply(s *folded, _ time.Duration) {
	if c := s.pod(e.Pod).Container(e.Signal.Container); c != nil && c.SignalPath == "" {
		c.SignalPath, c.WhyCRI = e.Signal.Path, e.Signal.Why
	}
}

// ExitRecorded has the code of a container that was seen to end before the runtime knew.
type ExitRecorded struct {
	Pod  string `json:"pod"`
	Exit Exit   `json:"exit"`
}

// Exit is a container's.
type Exit struct {
	Container string `json:"container"`
	Code      int32  `json:"code"`
}

func (e ExitRecorded) apply(s *folded, _ time.Duration) {
	if c := s.pod(e.Pod).Container(e.Exit.Container); c != nil {
		c.ExitCode = &e.Exit.Code
	}
}
