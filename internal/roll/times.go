package roll

import (
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	// guessedBoot stands for a boot where no node has shown one.
	guessedBoot = 3 * time.Minute
	// guessedStop stands for the rest of a turn, until a roll has seen one.
	guessedStop = 30 * time.Second
)

// usualBoot is the median of the boots that nodes have shown. known counts those.
func usualBoot(shutdowns map[string]*resource.NodeShutdown) (_ time.Duration, known int) {
	var boots []int64
	for _, s := range shutdowns {
		if s.Status.BootSeconds > 0 {
			boots = append(boots, s.Status.BootSeconds)
		}
	}
	if slices.Sort(boots); len(boots) == 0 {
		return guessedBoot, 0
	}
	return podspec.Seconds(boots[len(boots)/2]), len(boots)
}

// expectedEnd takes each node to last as long as those before it, and as many to go together as do now.
func (r *run) expectedEnd() time.Time {
	each, _ := usualBoot(r.Shutdowns)
	if done := int64(r.status.Count(resource.NodeDone)); done == 0 {
		each += guessedStop
	} else {
		var sum int64
		for _, n := range r.status.Nodes {
			sum += n.Seconds
		}
		each = podspec.Seconds(sum / done)
	}
	var free []time.Duration // when each place is, from now
	for _, n := range r.status.Nodes {
		if n.State == resource.NodeRebooting {
			free = append(free, max(0, n.Order.GivenAt.Add(each).Sub(r.Now)))
		}
	}
	if slices.Sort(free); len(free) == 0 {
		free = []time.Duration{0}
	} else if r.alone {
		free = slices.Repeat(free[:1], int(r.status.Limit))
	}
	left := free[len(free)-1]
	if last := r.status.Count(resource.NodePending) - 1; last >= 0 {
		left = max(left, free[last%len(free)]+each*time.Duration(last/len(free)+1))
	}
	return r.Now.Add(left)
}
