package ordering

import "time"

// MinStopTimeout is the least time a container gets between its stop signal
// and SIGKILL, however little of its grace period is left.
const MinStopTimeout = 2 * time.Second

// The kubelet charges a container for its hook and then for its wait, and
// rounds each charge down to whole seconds. So SIGKILL never comes before the
// grace period is over, and comes less than three seconds after. All times
// here count from the driver's start.

// span is the time that hooks and waits may use, Elapsed included.
func (p Pod) span() time.Duration {
	if p.Limit > 0 {
		return min(p.Grace, p.Elapsed+p.Limit)
	}
	return p.Grace
}

// hookDeadline is when a running hook is abandoned. At zero, none is started.
func (p Pod) hookDeadline() time.Duration {
	return max(0, p.span()-p.Elapsed)
}

// waitDeadline is when a sidecar gives up on its prerequisites.
func (p Pod) waitDeadline(hookEnd time.Duration) time.Duration {
	return hookEnd + max(0, p.span()-wholeSeconds(p.Elapsed+hookEnd))
}

// stopTimeout is the time from the stop signal to SIGKILL.
func (p Pod) stopTimeout(hookEnd, signal time.Duration) time.Duration {
	return max(MinStopTimeout, p.Grace-wholeSeconds(p.Elapsed+hookEnd)-wholeSeconds(signal-hookEnd))
}

func wholeSeconds(d time.Duration) time.Duration { return d.Truncate(time.Second) }
