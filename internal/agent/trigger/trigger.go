// Package trigger turns events on the node into shutdowns, with one file for each
// kind of event.
//
// It touches logind's delay lock, systemd's store of file descriptors, and a timer.
package trigger

import (
	"context"
	"errors"
	"time"

	"github.com/winddown-dev/winddown/internal/shutdown"
)

// Hold is how long a node stays fenced if an announced shutdown neither comes nor
// is cancelled.
const Hold = 3 * time.Minute

// ErrKubeletEnforces is why no trigger acts while the kubelet holds logind's lock.
var ErrKubeletEnforces = errors.New("the kubelet's own graceful node shutdown is on, and both would run every hook: winddown only observes")

// Shutdowns is what a trigger starts and cancels.
type Shutdowns interface {
	// Start begins a shutdown or joins the current one. done closes when its pods
	// have been stopped.
	Start(context.Context, shutdown.Trigger) (done <-chan struct{}, err error)
	// InProgress is true from a shutdown's start until it is undone.
	InProgress() bool
	// Stopped is true if the current shutdown has dealt with its pods, and is not being undone.
	Stopped() bool
	// GoingDown is true if the current shutdown is the system's.
	GoingDown() bool
	Cancel()
	LeaveToSystem(context.Context)
}

// System is the service manager.
type System interface {
	Stopping(context.Context) (bool, error)
}
