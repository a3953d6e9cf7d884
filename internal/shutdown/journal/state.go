package journal

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// Status is how a node's shutdown stands, with all its triggers taken together.
type Status struct {
	Trigger
	// StopTime is the budget without the wait.
	StopTime time.Duration
	// Turn is the controller's last word. Prepared means that the wait for it is over, and
	// Waited and Decisions are what came of that.
	Turn      Turn
	Prepared  bool
	Waited    time.Duration
	Decisions map[types.UID]resource.Decision
	// HoldFrom is when the hold begins to count.
	HoldFrom  time.Duration
	Cancelled bool
	// Noticed means that a cloud's notice has joined it.
	Noticed      bool
	WhyCancelled string
	Userspace    string
	Outcome      api.Outcome
	steps        []api.Step
}

// Done reports whether a phase of the node's has succeeded.
func (s Status) Done(phase api.Phase) bool { return api.ResultOf(s.steps, phase) == api.Done }

// IsOptional reports whether the shutdown had better be called off than do harm,
// since nothing but a request to reboot is behind it.
func (s Status) IsOptional() bool {
	return s.Then != "" && s.Cause == s.Then && !s.Force && !s.GoingDown && !s.Hard && !s.Noticed
}

// Accepts reports whether a finding about pod is no reason to call the shutdown off.
func (s Status) Accepts(pod *corev1.Pod, id string) bool {
	return podspec.Ignores(pod.Annotations, id) || slices.Contains(strings.Split(s.Accept, ","), id)
}

// Pod is how far one pod has come.
type Pod struct {
	api.Pod
	// Untouched, Unseen and DeletedAt are as in [Fenced].
	Untouched, Unseen bool
	DeletedAt         *time.Duration
	Settled           bool
	// BegunAt is when its stop began, and Limit the one that it was given then.
	BegunAt, Limit time.Duration
}

// Container returns nil for one that was not running.
func (p Pod) Container(name string) *api.Container {
	if i := slices.IndexFunc(p.Containers, func(c api.Container) bool { return c.Name == name }); i >= 0 {
		return &p.Containers[i]
	}
	return nil
}

// Result is empty if the pod has not been through that phase.
func (p Pod) Result(phase api.Phase) api.Result { return api.ResultOf(p.Steps, phase) }

// Container is how far one attempt at running a container has come.
type Container struct {
	Pod, Name string
	// HookAt is 0 until its hook has begun.
	HookAt          time.Duration
	HookOver, Ended bool
}

// folded is what the events add up to.
type folded struct {
	status     Status
	doc        api.Document // without its pods
	order      []string
	pods       map[string]*Pod       // by UID
	containers map[string]Container  // by ID
	deadlines  map[int]time.Duration // by wave
}

func newFolded() folded {
	return folded{
		doc:  api.New(api.KindReport, api.Winddown),
		pods: map[string]*Pod{}, containers: map[string]Container{}, deadlines: map[int]time.Duration{},
	}
}

func (s *folded) fold(r Record) {
	if s.running() {
		s.doc.Seconds = max(s.doc.Seconds, api.SecondsOf(r.At))
	}
	if r.Event != nil {
		r.Event.apply(s, r.At)
	}
}

func (s *folded) running() bool {
	return s.doc.Shutdown == nil || s.doc.Shutdown.Outcome == api.Unfinished
}

// pod also keeps what is known of one that has yet to be admitted.
func (s *folded) pod(uid string) *Pod {
	if s.pods[uid] == nil {
		s.pods[uid] = &Pod{}
	}
	return s.pods[uid]
}

// withStep keeps the latest result of each phase.
func withStep(steps []api.Step, step api.Step) []api.Step {
	return append(slices.DeleteFunc(slices.Clone(steps), func(s api.Step) bool { return s.Phase == step.Phase }), step)
}

// Status is zero for a stop of just some pods.
func (j *Journal) Status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	status := j.state.status
	if s := j.state.doc.Shutdown; s != nil {
		status.Outcome, status.steps = s.Outcome, s.Steps
	}
	return status
}

// Pod returns a copy, which has no UID for a pod that was never admitted.
func (j *Journal) Pod(uid string) Pod {
	j.mu.Lock()
	defer j.mu.Unlock()
	p := *j.state.pod(uid)
	p.Containers = slices.Clone(p.Containers)
	return p
}

// Container is zero for one whose stop has not begun.
func (j *Journal) Container(id string) Container {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.containers[id]
}

// Deadline returns a wave's, if it has begun.
func (j *Journal) Deadline(wave int) (deadline time.Duration, begun bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	deadline, begun = j.state.deadlines[wave]
	return deadline, begun
}
