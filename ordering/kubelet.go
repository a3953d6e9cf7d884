package ordering

import "time"

// Group is one priority group of the kubelet's graceful node shutdown.
type Group struct {
	Period time.Duration
	Pods   []Pod
}

// Span is the predicted course of one group or wave.
type Span struct {
	// Start and End count from the start of the node's shutdown. The pods'
	// stop begins at StopAt. A pod can outlast End: the next span then
	// overlaps with it.
	Start, StopAt, End time.Duration
	// Pods holds each pod's events, which count from StopAt.
	Pods [][]Event
}

// SimulateGroups predicts the kubelet's graceful node shutdown. A group ends
// when its pods have or when its period is over, and unused time is lost.
//
// The kubelet also gives up on a single pod after max(10s, 1.5 × grace). That
// is left out, as no pod takes longer than its grace plus three seconds.
func SimulateGroups(groups []Group) []Span {
	spans := make([]Span, len(groups))
	var now time.Duration
	for i, g := range groups {
		events, longest := simulateAll(g.Pods)
		spans[i] = Span{Start: now, StopAt: now, End: now + min(longest, g.Period), Pods: events}
		now = spans[i].End
	}
	return spans
}

func simulateAll(pods []Pod) (events [][]Event, longest time.Duration) {
	for _, p := range pods {
		e := Simulate(p)
		events = append(events, e)
		longest = max(longest, Length(e))
	}
	return events, longest
}
