package ordering

import "time"

// KubeletVersion is the minor version of a kubelet: 34 for 1.34. The zero
// value stands for a current one.
type KubeletVersion int

// OldestKubelet is the oldest version modelled. Earlier ones did not count a
// hook against the grace period.
const OldestKubelet KubeletVersion = 28

// Order is how this kubelet orders sidecars.
func (v KubeletVersion) Order() Order {
	switch v {
	case 28:
		return Unordered
	case 29:
		return Kubelet129
	default:
		return Kubelet
	}
}

// Grace is the grace period this kubelet gives a pod whose spec asks for spec.
// Each request, from a deletion or a node shutdown, replaces the spec's value,
// even by a longer one, and the shortest request wins. Zero is never a kill
// without warning: it means one second, or up to 1.30 the spec's value.
func (v KubeletVersion) Grace(spec time.Duration, requests ...time.Duration) time.Duration {
	var grace time.Duration
	for _, request := range requests {
		if grace == 0 || request < grace {
			grace = request
		}
	}
	if len(requests) == 0 || (grace == 0 && v != 0 && v <= 30) {
		grace = spec
	}
	return max(time.Second, grace)
}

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
