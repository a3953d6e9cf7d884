package shutdown

import (
	"time"

	"github.com/winddown-dev/winddown/internal/report"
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
	// Deleted has, for the others, when it had.
	Deleted   map[string]time.Duration `json:"deleted,omitempty"`
	CalledOff bool                     `json:"calledOff,omitempty"`

	// Pod is the UID that the rest is about. Without it, Step is the node's.
	Pod     string          `json:"pod,omitempty"`
	Step    *report.Step    `json:"step,omitempty"`
	State   report.PodState `json:"state,omitempty"`
	Settled bool            `json:"settled,omitempty"`
	// Limit goes with the state Stopping. See [ordering.Pod].
	Limit time.Duration `json:"limit,omitempty"`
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
	// Marked is false if a release without marks wrote the journal.
	Marked bool `json:"marked,omitempty"`
}

// waveMark sets a wave's deadline: when it begins, and to the present when it ends.
type waveMark struct {
	Index    int           `json:"index"`
	Name     string        `json:"name"`
	Deadline time.Duration `json:"deadline"`
}
