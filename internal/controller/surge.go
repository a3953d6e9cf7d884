package controller

import (
	"fmt"
	"time"

	"github.com/winddown-dev/winddown/internal/controller/fleet"
	"github.com/winddown-dev/winddown/internal/podspec"
)

const (
	// settleTime lets ingress controllers and load balancers take a replacement up.
	settleTime = 2 * time.Second
	// createTime is how long a ReplicaSet has to make a replacement.
	createTime = 10 * time.Second
)

// surgeState is a pod whose surge is asked for or under way, and what is around it.
type surgeState struct {
	pod       *fleet.PodDigest
	siblings  []*fleet.PodDigest
	nodeReady bool
	// turnLasts means that its node's turn has not come to the node's boot, or to its end.
	turnLasts bool
	// autoscaled means that a node may be added for a replacement that fits on none.
	autoscaled bool
	// partitioned means that nothing may be evicted.
	partitioned bool
	// replacedFor is how long replaced has held, by the controller's own clock.
	replacedFor time.Duration
}

// replaced reports whether the workload has as many ready pods without this one as it
// had with it. Counting follows a rollout, which comparing owners would not. Of two
// surged pods only the first counts the other, so that one replacement frees one pod.
func (s surgeState) replaced() bool {
	if s.pod.Surge == nil {
		return false
	}
	var owned, surged int
	for _, other := range s.siblings {
		if other.Ready && other.Surge == nil {
			owned++
		} else if other.Ready && other.UID > s.pod.UID {
			surged++
		}
	}
	return owned > 0 && owned+surged >= s.pod.Surge.Ready
}

// decideSurge returns the next step, whose kind is empty if that is to wait.
func (p Policy) decideSurge(now time.Time, s surgeState) action {
	pod := s.pod
	step := func(k kind, why string) action { return action{kind: k, pod: pod, why: why} }
	switch {
	case !pod.Surging():
		return action{}
	case pod.Surge != nil && pod.Surge.ForTurn:
		return step(decideForTurn(s))
	case pod.Surge != nil:
		return step(p.decideSurged(now.Sub(pod.Surge.Since), s))
	case p.SurgeTimeout == 0:
		return step(declineSurge, "Surges are turned off.")
	case now.Sub(pod.Request.Since) > p.SurgeTimeout:
		return step(declineSurge, "The request has lapsed.")
	case !pod.Ready:
		return step(declineSurge, "It is not ready, so it has no clients to keep.")
	default:
		return step(beginSurge, "Its ReplicaSet starts a replacement while it still serves.")
	}
}

// decideForTurn leaves the pod to its node's agent for as long as the turn lasts.
func decideForTurn(s surgeState) (step kind, why string) {
	switch {
	case s.turnLasts:
		return "", ""
	case (!s.pod.Ready || !s.nodeReady) && !s.partitioned:
		return finishSurge, "It no longer serves."
	default:
		return undoSurge, "Its node's turn has ended."
	}
}

func (p Policy) decideSurged(age time.Duration, s surgeState) (step kind, why string) {
	switch request := s.pod.Request; {
	case request == nil || !request.Holds:
		return undoSurge, "The request was withdrawn."
	case age > p.SurgeTimeout:
		return undoSurge, fmt.Sprintf("It could not be replaced and evicted within %s.", p.SurgeTimeout)
	case s.partitioned:
		return "", ""
	case !s.pod.Ready || !s.nodeReady:
		// Its ReplicaSet would keep a running pod that serves nobody over a pending one.
		return finishSurge, "It no longer serves."
	case s.replacedFor >= settleTime:
		return finishSurge, "Its replacement is ready."
	case s.replaced():
		return "", ""
	}
	var stuck *fleet.PodDigest
	for _, other := range s.siblings {
		if (other.Starting && other.Surge == nil) || (other.Stuck == podspec.Unschedulable && s.autoscaled) {
			return "", ""
		} else if other.Stuck != "" {
			stuck = other
		}
	}
	switch {
	case stuck != nil && age > settleTime: // before that, it may be an older pod and the replacement yet to come
		return undoSurge, fmt.Sprintf("Its replacement cannot start: %s %s.", stuck.Name, stuck.Stuck)
	case age > createTime:
		return undoSurge, "No replacement is coming."
	default:
		return "", ""
	}
}
