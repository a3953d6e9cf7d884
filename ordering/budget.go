package ordering

import (
	"slices"
	"time"
)

// tail is the end of a wave that hooks and waits may not use. A container that
// is signalled at the last moment needs MinStopTimeout, and rounding adds up
// to a second.
const tail = MinStopTimeout + time.Second

// Wave is a set of pods that winddown stops together.
type Wave struct {
	Pods []Pod
	// Reserve is the time that earlier waves must leave for this one.
	Reserve time.Duration
	// Settle is the pause between withdrawing the pods and stopping them.
	Settle time.Duration
}

// reserve is Reserve, but no more than the pods could use.
func (w Wave) reserve() time.Duration {
	var need time.Duration
	for _, p := range w.Pods {
		need = max(need, w.Settle+max(0, p.Grace-p.Elapsed)+tail)
	}
	return min(w.Reserve, need)
}

// Allot returns the time for the first of waves, when left remains for them
// all. It gets whatever the later waves have not reserved, so unused time
// carries forward. If the reserves do not fit, they shrink in proportion.
func Allot(left time.Duration, waves []Wave) time.Duration {
	left = max(0, left)
	own := waves[0].reserve()
	var later time.Duration
	for _, w := range waves[1:] {
		later += w.reserve()
	}
	if own+later <= left {
		return left - later
	}
	return time.Duration(float64(left) * float64(own) / float64(own+later))
}

// SettleWithin shortens a wave's settle so that it takes at most half of the
// wave's time. The other half is for stopping.
func SettleWithin(allotted, settle time.Duration) time.Duration {
	return max(0, min(settle, allotted/2))
}

// HandoverWithin returns how long p may take over a handover, when its wave has
// left to go. What it needs for stopping is kept back, up to half.
func HandoverWithin(left, settle time.Duration, p Pod) time.Duration {
	return left - min(left/2, settle+p.Grace+tail)
}

// LimitWithin returns the [Pod.Limit] for a pod whose wave has left to go.
func LimitWithin(left time.Duration) time.Duration {
	return max(time.Second, wholeSeconds(left-tail))
}

// SimulateWaves predicts a node's shutdown by winddown within budget.
func SimulateWaves(budget time.Duration, waves []Wave) []Span {
	spans := make([]Span, len(waves))
	var now time.Duration
	for i, w := range waves {
		spans[i] = Span{Start: now, StopAt: now, End: now}
		if len(w.Pods) == 0 {
			continue
		}
		allotted := Allot(budget-now, waves[i:])
		settle := SettleWithin(allotted, w.Settle)
		pods := slices.Clone(w.Pods)
		for j := range pods {
			pods[j].Limit = LimitWithin(allotted - settle)
			if pods[j].Elapsed > 0 { // its grace is already running
				pods[j].Elapsed += now + settle
			}
		}
		events, longest := simulateAll(pods)
		spans[i] = Span{Start: now, StopAt: now + settle, End: now + min(settle+longest, allotted), Pods: events}
		now = spans[i].End
	}
	return spans
}
