package invariants

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/ordering"
)

// Shutdown is the evidence of a node's shutdown, or of a stop of some pods. All
// times count from its trigger.
type Shutdown struct {
	// Took is when winddown let the system go on. A Budget of 0 means none.
	Budget, Took time.Duration
	Pods         []Pod
	// LeftFenced means that the node stayed up, and its kubelet never came back.
	LeftFenced bool
	// Slack is how far the witnesses' times may be off.
	Slack time.Duration
}

// Pod is the evidence of one pod's stop.
type Pod struct {
	Name string
	// Graph is as of StartAt, when the stop began.
	Graph   ordering.Pod
	StartAt time.Duration
	// Seen is what the containers themselves logged.
	Seen []ordering.Event
	// Left means that winddown reported leaving it running. It then owes an end only
	// to the containers that it signalled, and to none if they are Stuck.
	Left, Stuck bool
	// Unlucky has the containers for which a crash fell between the mark of a signal and
	// its delivery. Never sending it twice has that price: they are killed without one.
	Unlucky []string
	// Lag, if positive, is the longest that the pod may take beyond its graph's own
	// time. Only a test in virtual time can ask that.
	Lag time.Duration
	// Succeeded means that it runs to completion, and counts as having done its work.
	Succeeded bool
	// Vouched has the times at which it was force-deleted, or named in a receipt.
	Vouched []time.Duration
}

// Check returns each way in which s breaks a promise. To those of [Check] it adds:
//
//   - Nothing outlasts the budget, or holds a pod up beyond its own deadlines.
//   - No container is killed without its signal.
//   - No node that stays up is left fenced.
//   - An interrupted Job never counts as succeeded.
//   - A pod is force-deleted, or named in a receipt, only once its containers have ended.
func (s Shutdown) Check() error {
	var errs []error
	if s.Budget > 0 && s.Took > s.Budget+s.Slack {
		errs = append(errs, fmt.Errorf("it took %s of a budget of %s", s.Took, s.Budget))
	}
	if s.LeftFenced {
		errs = append(errs, errors.New("the node was left fenced"))
	}
	for _, p := range s.Pods {
		if err := errors.Join(p.checkContainers(s.Slack), p.checkLag(), p.checkJob(), p.checkEvidence(s.Slack)); err != nil {
			errs = append(errs, fmt.Errorf("pod %s: %w", p.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (p Pod) saw(container string, kind ordering.EventKind) (ordering.Event, bool) {
	if i := slices.IndexFunc(p.Seen, func(e ordering.Event) bool { return e.Container == container && e.Kind == kind }); i >= 0 {
		return p.Seen[i], true
	}
	return ordering.Event{}, false
}

func (p Pod) checkContainers(slack time.Duration) error {
	events := slices.Clone(p.Seen)
	for i := range events {
		events[i].At -= p.StartAt
	}
	for _, c := range p.Graph.Containers {
		_, signalled := p.saw(c.Name, ordering.Signalled)
		end, ended := p.saw(c.Name, ordering.Ended)
		if end.Killed && !signalled && !slices.Contains(p.Unlucky, c.Name) {
			return fmt.Errorf("%s: killed without a signal", c.Name)
		}
		if !ended && p.Left && (p.Stuck || !signalled) {
			events = append(events, ordering.Event{Container: c.Name, Kind: ordering.Ended, At: ordering.Never / 2})
		}
	}
	return Check(p.Graph, events, slack)
}

func (p Pod) checkLag() error {
	due := p.StartAt + ordering.Length(ordering.Simulate(p.Graph))
	for _, c := range p.Graph.Containers {
		if end, _ := p.saw(c.Name, ordering.Ended); p.Lag > 0 && len(p.Unlucky) == 0 && end.At > due+p.Lag {
			return fmt.Errorf("%s: ended at %s, and the pod was due to by %s", c.Name, end.At, due)
		}
	}
	return nil
}

func (p Pod) checkJob() error {
	for _, c := range p.Graph.Containers {
		if _, signalled := p.saw(c.Name, ordering.Signalled); p.Succeeded && signalled && (c.Role == ordering.Main || c.Role == ordering.Init) {
			return fmt.Errorf("%s: interrupted, and its Job counts it as succeeded", c.Name)
		}
	}
	return nil
}

func (p Pod) checkEvidence(slack time.Duration) error {
	for _, at := range p.Vouched {
		for _, c := range p.Graph.Containers {
			if end, ended := p.saw(c.Name, ordering.Ended); !c.Stopped && (!ended || end.At > at+slack) {
				return fmt.Errorf("%s: still ran at %s, when the pod was given up as stopped", c.Name, at)
			}
		}
	}
	return nil
}
