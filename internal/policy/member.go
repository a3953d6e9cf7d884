package policy

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// recoveryTime is how long a pod that is not ready counts as on its way to being so.
const recoveryTime = 5 * time.Minute

// member is a pod, as far as the other pods of its workload or its budget depend on it.
type member struct {
	uid        types.UID
	name, node string
	// program is the name of its first container, which tells the kinds of an operator's pods apart.
	program string
	// ready is false for a terminating pod.
	ready, surged bool
	// comesBack is false for a terminating pod, unless its successor will have its name.
	comesBack, runsToEnd bool
	created              time.Time
	// since is when it stopped being ready, and stuck what keeps it from starting.
	since time.Time
	stuck string
}

func memberOf(pod *corev1.Pod) *member {
	m := &member{uid: pod.UID, name: pod.Name, node: pod.Spec.NodeName, comesBack: true, surged: podspec.IsSurged(pod)}
	m.runsToEnd, m.created = podspec.RunsToCompletion(pod), pod.CreationTimestamp.Time
	if len(pod.Spec.Containers) > 0 {
		m.program = pod.Spec.Containers[0].Name
	}
	switch {
	case pod.DeletionTimestamp != nil:
		m.since, m.comesBack = pod.DeletionTimestamp.Time, podspec.Owner(pod) == "StatefulSet"
	case podspec.IsReady(pod):
		m.ready = true
	default:
		m.since, m.stuck = podspec.UnreadySince(pod), podspec.WhyStuck(pod)
	}
	return m
}

// isHealthy reports whether others can count on m.
func (view *View) isHealthy(m *member) bool { return m.ready && !view.leavers[m.node].down }

// recovers reports whether m is not healthy, and it or a replacement is on its way to being
// so without the node named by here.
func (view *View) recovers(m *member, here string) bool {
	switch l, leaves := view.leavers[m.node]; {
	case m.node == here || view.isHealthy(m) || !m.comesBack:
		return false
	case leaves:
		return l.returns || view.moving[m.uid]
	case m.stuck == podspec.Unschedulable:
		return view.anotherReturns(here)
	default:
		return m.stuck == "" && view.now.Sub(m.since) < recoveryTime
	}
}

// recovering returns the first of members that recovers, or nil.
func (view *View) recovering(members []*member, here string) *member {
	if i := slices.IndexFunc(members, func(m *member) bool { return view.recovers(m, here) }); i >= 0 {
		return members[i]
	}
	return nil
}
