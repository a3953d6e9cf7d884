// Package shutdown carries a node's shutdown out, and undoes it. A [Manager] has its
// life from the trigger to the undo, and execute.go the list of its phases.
//
// It touches its files in the state and run directories, and whatever a [Host] offers.
package shutdown

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/nodespec"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/shutdown/handover"
	"github.com/winddown-dev/winddown/internal/shutdown/harm"
	"github.com/winddown-dev/winddown/internal/shutdown/podstop"
	"github.com/winddown-dev/winddown/internal/shutdown/release"
	"github.com/winddown-dev/winddown/internal/shutdown/replace"
	"github.com/winddown-dev/winddown/internal/shutdown/traffic"
)

// Host is everything that a shutdown acts on.
type Host struct {
	Containers podstop.Containers
	// Pods lists those to stop. With an error come the last that were known.
	Pods    func(context.Context) ([]inventory.Pod, error)
	Cluster Cluster
	Fence   Fence
	Volumes Volumes
	System  System
	// Userspace changes with a soft reboot, which keeps the journal. It is empty if it is not known.
	Userspace string
}

// Cluster is the API server. Each part of a shutdown gets only its own share of it.
type Cluster interface {
	NodeAPI
	Controller
	traffic.API
	release.API
	replace.API
	harm.API
	podstop.JobAPI
	handover.Cluster
}

// NodeAPI acts on the Node's object. See package cluster.
type NodeAPI interface {
	Cordon(ctx context.Context) (ours bool, err error)
	Exclude(ctx context.Context) error
	Restore(ctx context.Context) error
	RenewLease(ctx context.Context) error
	WriteReceipt(ctx context.Context, r nodespec.Receipt) error
	WriteReport(ctx context.Context, text string, keep func(present string) bool) error
	WriteEvent(ctx context.Context, e kube.Event) error
}

// Fence keeps the kubelet from undoing a shutdown. See package fence.
type Fence interface {
	Profile(ctx context.Context) node.Profile
	KubeletRuns(ctx context.Context) bool
	Pause(ctx context.Context, until time.Time) (detail string, err error)
	Keep(ctx context.Context)
	StopKubelet(ctx context.Context) error
	Lift(ctx context.Context) error
}

// Volumes has the pods' network mounts. See package volumes.
type Volumes interface {
	release.Unmounter
	Remaining() (byPodUID map[string]string, err error)
}

// System is the operating system.
type System interface {
	// Stopping reports whether it is shutting down.
	Stopping(ctx context.Context) (bool, error)
	BootID() string
	// Tell writes to the terminals of logged-in users.
	Tell(ctx context.Context, text string) error
	// End asks it to reboot or to power off.
	End(ctx context.Context, how api.Cause) error
}

// stopping takes a system that does not answer to be staying up.
func (h Host) stopping(ctx context.Context) bool {
	stopping, err := h.System.Stopping(ctx)
	return err == nil && stopping
}

// Settings say how a node shuts down.
type Settings struct {
	Policy graph.Policy
	// Predict gives the plan that a report compares with.
	Predict func([]graph.Pod, graph.Policy) api.Document
	// Enforce is false in observe mode, which only undoes what an earlier process left.
	Enforce bool
	// Resume is false for an agent in a pod. That is back only if the kubelet is, which
	// has undone the work.
	Resume bool
	// Release allows deleting pods that can move to another node.
	Release bool
	// StateDir outlives a reboot, and RunDir does not.
	StateDir, RunDir string
	Log              *zap.Logger
}

func (h Host) handovers(s Settings) handover.Runner {
	return handover.Runner{Execer: h.Containers.Runtime, Cluster: h.Cluster, StateDir: s.StateDir, Uptime: h.Containers.Marks.Uptime, Log: s.Log}
}
