// Package api holds the JSON that the commands print. Scripts are written against
// it: add fields, and never rename or remove one.
//
// It touches nothing.
package api

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// APIVersion is the version of every Document.
const APIVersion = "winddown.dev/v1"

// The kinds of document.
const (
	KindPlan       = "Plan"
	KindReport     = "Report"
	KindComparison = "Comparison"
	KindDiagnosis  = "Diagnosis"
)

// Trigger is what stops the pods.
type Trigger string

// The triggers.
const (
	Delete       Trigger = "delete"
	NodeShutdown Trigger = "node-shutdown"
	Winddown     Trigger = "winddown"
)

// Seconds is a time from the trigger, or a length of time.
type Seconds float64

// SecondsOf rounds d to the millisecond.
func SecondsOf(d time.Duration) Seconds {
	return Seconds(math.Round(d.Seconds()*1000) / 1000)
}

// Duration converts s back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// String rounds to tenths, as in "2s" and "10.9s".
func (s Seconds) String() string {
	return strconv.FormatFloat(math.Round(float64(s)*10)/10, 'f', -1, 64) + "s"
}

// Document is a prediction, or the record of a stop so far.
type Document struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Trigger    Trigger   `json:"trigger"`
	Seconds    Seconds   `json:"seconds"`
	Shutdown   *Shutdown `json:"shutdown,omitempty"`
	Waves      []Wave    `json:"waves,omitempty"`
	Pods       []Pod     `json:"pods"`
	Sizing     *Sizing   `json:"sizing,omitempty"`
	Findings   []Finding `json:"findings"`
	Input      Input     `json:"input,omitzero"`
}

// New returns an empty Document, whose lists print as [] and not as null.
func New(kind string, trigger Trigger) Document {
	return Document{APIVersion: APIVersion, Kind: kind, Trigger: trigger, Pods: []Pod{}, Findings: []Finding{}}
}

// Killed counts the containers that were killed.
func (d Document) Killed() int {
	return d.count(func(c Container) bool { return c.Killed })
}

// Hooks counts the preStop hooks that were started.
func (d Document) Hooks() int {
	return d.count(func(c Container) bool { return c.PreStop != nil })
}

// LeftRunning counts the containers that were not seen to end.
func (d Document) LeftRunning() int {
	return d.count(func(c Container) bool { return c.EndAt == nil })
}

// WorstCase is the latest that a plan can end.
func (d Document) WorstCase() (worst Seconds) {
	for _, p := range d.Pods {
		worst = max(worst, p.WorstCaseSeconds)
	}
	return worst
}

// Assumed reports whether any time of a plan depends on a guess.
func (d Document) Assumed() bool { return slices.ContainsFunc(d.Pods, Pod.Assumed) }

func (d Document) count(match func(Container) bool) int {
	n := 0
	for _, p := range d.Pods {
		for _, c := range p.Containers {
			if match(c) {
				n++
			}
		}
	}
	return n
}

// Wave is one of winddown's waves or of the kubelet's priority groups.
type Wave struct {
	Wave  int     `json:"wave"`
	Name  string  `json:"name"`
	Start Seconds `json:"start"`
	End   Seconds `json:"end"`
}

// Pod is one pod's stop.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
	Node      string `json:"node,omitempty"`
	Wave      int    `json:"wave"`
	// GracePeriodSeconds is the grace period that applies, not the one asked for.
	GracePeriodSeconds int64 `json:"gracePeriodSeconds"`
	// LimitSeconds is set in a report if the pod's wave left its hooks and waits less than that.
	LimitSeconds Seconds `json:"limitSeconds,omitempty"`
	// StartAt is when the stop begins, and Seconds when it is over.
	StartAt          Seconds     `json:"startAt"`
	Seconds          Seconds     `json:"seconds"`
	WorstCaseSeconds Seconds     `json:"worstCaseSeconds"`
	Containers       []Container `json:"containers"`
	// WaitsFor names the pods that it stops after, besides those of earlier waves.
	// AfterVolumes means that it also stops after every pod with a volume.
	WaitsFor     []string `json:"waitsFor,omitempty"`
	AfterVolumes bool     `json:"afterVolumes,omitempty"`
	// Replace is "first" if it is evicted at the start and serves until it is replaced.
	Replace string `json:"replace,omitempty"`
	// LastOf names the Services that have no other node's pod to go to, and WhyNotFirst
	// says why it does not serve them until it is replaced.
	LastOf      []string `json:"lastOf,omitempty"`
	WhyNotFirst string   `json:"whyNotFirst,omitempty"`
	// DisruptionBudget is the one whose consent it waits for.
	DisruptionBudget string `json:"disruptionBudget,omitempty"`
	// Cycle names pods whose stop-after and stop-before contradict its own.
	Cycle []string `json:"cycle,omitempty"`
	// DeadlineSeconds is when its wave is planned to run out of time.
	DeadlineSeconds Seconds `json:"deadlineSeconds,omitempty"`
	// State is empty in a plan.
	State PodState `json:"state,omitempty"`
	// Unordered means that no spec was known, so sidecars could not be told apart.
	Unordered bool `json:"unordered,omitempty"`
	// ByKubelet means that it was evicted, so only its containers' ends were seen.
	ByKubelet bool `json:"byKubelet,omitempty"`
	// Steps is what was done to the pod besides stopping its containers.
	Steps []Step `json:"steps,omitempty"`
}

// Key is "namespace/name".
func (p Pod) Key() string { return p.Namespace + "/" + p.Name }

// Assumed reports whether the time at which p stops depends on a guess.
func (p Pod) Assumed() bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool { return c.EndAssumed })
}

// PodState says how far a pod's stop has come.
type PodState string

// The states of a pod.
const (
	Pending     PodState = "pending"
	Withdrawn   PodState = "withdrawn"
	Stopping    PodState = "stopping"
	Stopped     PodState = "stopped"
	LeftRunning PodState = "left-running"
)

// Before reports whether a pod passes through s before it reaches other.
func (s PodState) Before(other PodState) bool {
	order := []PodState{"", Pending, Withdrawn, Stopping, LeftRunning, Stopped}
	return slices.Index(order, s) < slices.Index(order, other)
}

// Container is one running container's stop.
type Container struct {
	Name string `json:"name"`
	Role string `json:"role"`
	Times
	// Assumed marks a container whose own durations were guessed.
	Assumed bool `json:"assumed"`
	// SignalAssumed and EndAssumed mark the times of a plan that depend on a guess, about
	// this container or about one that stops before it.
	SignalAssumed bool `json:"signalAssumed,omitempty"`
	EndAssumed    bool `json:"endAssumed,omitempty"`
	// Learned marks one whose durations are those of its earlier terminations.
	Learned  bool     `json:"learned,omitempty"`
	WaitsFor []string `json:"waitsFor,omitempty"`
	// Why says in words why it waited or was killed.
	Why      string `json:"why,omitempty"`
	Planned  *Times `json:"planned,omitempty"`
	ExitCode *int32 `json:"exitCode,omitempty"`
	Error    string `json:"error,omitempty"`
	// SignalPath is how its stop signal went, and WhyCRI what ruled the direct path out.
	SignalPath SignalPath `json:"signalPath,omitempty"`
	WhyCRI     string     `json:"whyCRI,omitempty"`
}

// SignalPath is a way to send a stop signal.
type SignalPath string

// The paths.
const (
	OverCRI SignalPath = "cri"
	Direct  SignalPath = "direct"
)

// Times are the moments of a container's stop. One that has not come is nil.
type Times struct {
	PreStop  *Hook    `json:"preStop,omitempty"`
	SignalAt *Seconds `json:"signalAt,omitempty"`
	EndAt    *Seconds `json:"endAt,omitempty"`
	// KillAt is when SIGKILL is due, and Killed whether it comes to that.
	KillAt *Seconds `json:"killAt,omitempty"`
	Killed bool     `json:"killed"`
	// Early means that a deadline has brought KillAt forward, into the grace period.
	Early bool `json:"early,omitempty"`
}

// Hook is the run of a preStop hook.
type Hook struct {
	Start     Seconds  `json:"start"`
	End       *Seconds `json:"end,omitempty"`
	Abandoned bool     `json:"abandoned,omitempty"`
	Error     string   `json:"error,omitempty"`
	// Assumed marks a hook whose length in a plan is a guess.
	Assumed bool `json:"assumed,omitempty"`
	// ByKubelet means that winddown did not run the hook, and only waited for the kubelet's.
	ByKubelet bool `json:"byKubelet,omitempty"`
}

// Some names the first few of a list, for a sentence.
func Some(names []string) string {
	const most = 3
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and " + strconv.Itoa(len(names)-most) + " more"
	}
	return strings.Join(names, ", ")
}
