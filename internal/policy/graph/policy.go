package graph

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/ordering"
)

// Wave selects pods that stop together. A criterion that is unset matches every pod.
type Wave struct {
	Name       string
	Classes    []Class
	Namespaces []string
	Selector   labels.Selector
	// Reserve is the time that earlier waves must leave for this one.
	Reserve time.Duration
	// Settle, if set, replaces the Policy's.
	Settle *time.Duration
}

// precedence lets a wave that picks pods out win over one that takes a whole
// class, and that over one that takes whatever is left.
func (w Wave) precedence() int {
	switch {
	case len(w.Namespaces) > 0 || w.Selector != nil:
		return 3
	case len(w.Classes) > 0:
		return 2
	default:
		return 1
	}
}

func (w Wave) takes(class Class) bool {
	return len(w.Classes) == 0 || slices.Contains(w.Classes, class)
}

// Policy is how a node's shutdown is laid out.
type Policy struct {
	Budget time.Duration
	// Hard means that the machine is gone when the budget ends. A pod that does not fit
	// is then killed early, where it would otherwise be left running.
	Hard bool
	// LikelyEnd, if set, is when the machine may be gone. No pod waits for so long that it
	// would not have stopped by then, but none is killed early for it.
	LikelyEnd time.Duration
	Settle    time.Duration
	Waves     []Wave
	// Replace is "first" if pods are evicted before they stop, and otherwise "after".
	Replace string
}

// Default returns the policy that applies when nothing is configured.
func Default() Policy {
	reserves := map[Class]time.Duration{Workloads: 30 * time.Second, Volumes: 30 * time.Second, DaemonSets: 10 * time.Second}
	p := Policy{Budget: 2 * time.Minute, Settle: 2 * time.Second, Replace: api.ReplaceFirst}
	for _, class := range required {
		p.Waves = append(p.Waves, Wave{Name: string(class), Classes: []Class{class}, Reserve: max(reserves[class], 5*time.Second)})
	}
	return p
}

// Within fits p to a machine that is gone after deadline. Zero means no deadline, and
// one that lies beyond the budget changes nothing.
func (p Policy) Within(deadline time.Duration) Policy {
	if deadline > 0 && deadline <= p.Budget {
		p.Budget, p.Hard = deadline, true
	}
	return p
}

// killMargin is how long a killed container may take to be seen gone.
const killMargin = 500 * time.Millisecond

// limitWithin returns the limit of a pod whose wave has left to go: its
// [ordering.Pod.Cutoff] under a hard budget, and otherwise its [ordering.Pod.Limit].
func (p Policy) limitWithin(left time.Duration) time.Duration {
	if p.Hard {
		return max(time.Second, left-killMargin)
	}
	return ordering.LimitWithin(left)
}

// StopBudget is the part of the budget that goes to the waves. The rest is for
// the receipt.
func (p Policy) StopBudget() time.Duration { return p.Budget - min(2*time.Second, p.Budget/10) }

// Uncovered returns a class whose pods might match no wave.
func (p Policy) Uncovered() (Class, bool) {
	for _, class := range required {
		if !slices.ContainsFunc(p.Waves, func(w Wave) bool { return len(w.Namespaces) == 0 && w.Selector == nil && w.takes(class) }) {
			return class, true
		}
	}
	return "", false
}

// waveOf returns the index of the wave that takes pod. Its edges may move it to a later one.
func (p Policy) waveOf(pod *corev1.Pod) int {
	if pod.DeletionTimestamp != nil {
		return 0 // its grace is running out, and a fenced kubelet will not finish the stop
	}
	class, index, best := ClassOf(pod), 0, 0
	if class == Storage && !slices.ContainsFunc(p.Waves, func(w Wave) bool { return slices.Contains(w.Classes, Storage) }) {
		class = DaemonSets
	}
	for i, w := range p.Waves {
		if w.precedence() > best && w.takes(class) &&
			(len(w.Namespaces) == 0 || slices.Contains(w.Namespaces, pod.Namespace)) &&
			(w.Selector == nil || w.Selector.Matches(labels.Set(pod.Labels))) {
			index, best = i, w.precedence()
		}
	}
	return index
}

func (p Policy) settleOf(i int) time.Duration {
	if settle := p.Waves[i].Settle; settle != nil {
		return *settle
	}
	return p.Settle
}
