// Package ordering decides when each container of a pod, and each pod of a
// node, is stopped. It touches nothing.
//
// A [Pod] is a graph of who waits for whom, with two drivers: [Simulate] walks
// it in virtual time and [Run] walks it for real. They share their arithmetic
// and emit the same events.
package ordering

import (
	"math"
	"time"
)

// Never is the length of a hook that hangs, and the exit time of a container
// that ignores its stop signal.
const Never = time.Duration(math.MaxInt64)

// Role is a container's place in its pod.
type Role string

// The roles a container can have.
const (
	Main      Role = "main"
	Sidecar   Role = "sidecar"
	Init      Role = "init"
	Ephemeral Role = "ephemeral"
)

// Order says whom a sidecar waits for. No other container ever waits.
type Order int

const (
	// Strict is winddown's order: a sidecar waits for every main container,
	// every running init container and every later sidecar.
	Strict Order = iota
	// Kubelet is a current kubelet's order: a sidecar waits for the main
	// containers and for the next sidecar only, so one that is not running
	// breaks the chain.
	Kubelet
	// Kubelet129 is like Kubelet, but waits in vain for a next sidecar that is
	// not running, as up to 1.29.7 and from 1.30.0 to 1.30.3.
	Kubelet129
	// Unordered has nobody wait, as in kubelet 1.28.
	Unordered
)

// Container is one container of a pod.
type Container struct {
	Name string
	Role Role
	// Stopped marks a container that is not running. It gets no events, but
	// keeps its place among the sidecars.
	Stopped bool
	// HasHook says whether it has a preStop hook.
	HasHook bool
	// HookTakes and ExitsAfter are read by Simulate only: how long the hook
	// runs, and how long after the stop signal the container exits.
	HookTakes, ExitsAfter time.Duration
}

// Pod is a pod about to be stopped.
type Pod struct {
	// Containers are in the order of the spec, and have distinct names.
	Containers []Container
	Order      Order
	// Grace is the grace period, in whole seconds.
	Grace time.Duration
	// Elapsed is how much of Grace was spent before the driver starts.
	Elapsed time.Duration
	// Limit, if positive, ends hooks and waits that long after the driver
	// starts. It never brings a SIGKILL forward.
	Limit time.Duration
	// Cutoff, if positive, is when the last container has to have ended, counted
	// from the driver's start. If Grace does not fit into that, hooks end and
	// SIGKILL comes early enough for each sidecar to still get its stop signal.
	Cutoff time.Duration
}

// prerequisites returns the indexes of the containers that container i waits for.
func (p Pod) prerequisites(i int) []int {
	if p.Containers[i].Role != Sidecar || p.Order == Unordered {
		return nil
	}
	var found []int
	next := true
	for j, c := range p.Containers {
		var waits bool
		switch {
		case c.Role == Main:
			waits = !c.Stopped
		case c.Role == Init:
			waits = !c.Stopped && p.Order == Strict
		case c.Role == Sidecar && j > i:
			waits = (next || p.Order == Strict) && (!c.Stopped || p.Order == Kubelet129)
			next = false
		}
		if waits {
			found = append(found, j)
		}
	}
	return found
}

func (p Pod) names(indexes []int) []string {
	names := make([]string, len(indexes))
	for n, i := range indexes {
		names[n] = p.Containers[i].Name
	}
	return names
}
