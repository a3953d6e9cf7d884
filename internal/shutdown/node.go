// Package shutdown carries a node's shutdown out, and undoes it. carry.go has its life
// from the trigger to the undo, and run.go the list of phases.
//
// It touches containers and sandboxes, its files in the state and run directories, and
// whatever a [Host] offers.
package shutdown

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/internal/shutdown/graph"
	"github.com/winddown-dev/winddown/internal/state"
	"github.com/winddown-dev/winddown/runtime"
)

// Node is everything that a shutdown acts on.
type Node struct {
	Runtime *runtime.Client
	Exits   *runtime.Exits
	Pods    func(context.Context) ([]inventory.Pod, error)
	// Processes is nil if every signal is to go over CRI.
	Processes Processes
	Host

	Policy graph.Policy
	// Release allows deleting pods that can move to another node.
	Release bool
	// InPod means that only a running kubelet can restart the agent.
	InPod bool
	// StateDir outlives a reboot, and RunDir does not.
	StateDir, RunDir string
	Log              *zap.Logger

	// Tests in virtual time replace these.
	uptime      func() time.Duration
	runtimePID  func() int
	appendEntry func(state.Journal[entry], entry) error
}

// NewNode leaves Pods, Processes and Host for the caller to set.
func NewNode(client *runtime.Client, s *config.Settings, log *zap.Logger) *Node {
	return &Node{
		Runtime: client, Exits: runtime.NewExits(client), Log: log,
		Policy: s.Policy, Release: s.Release == "auto", InPod: s.InPod(), StateDir: s.StateDir, RunDir: s.RunDir,
		uptime: clock.Uptime, runtimePID: client.PID, appendEntry: state.Journal[entry].Append,
	}
}

// Host is the part of a Node that lies beyond the container runtime.
type Host struct {
	Cluster Cluster
	Fence   Fence
	Volumes Volumes
	System  System
}

// Cluster is the API server. See [kube.Client].
type Cluster interface {
	Cordon(ctx context.Context) (ours bool, err error)
	Restore(ctx context.Context) error
	RenewLease(ctx context.Context) error
	WriteReceipt(ctx context.Context, r kube.Receipt) error
	WriteEvent(ctx context.Context, e kube.Event) error

	Selected(ctx context.Context, namespace string) (map[types.UID]bool, error)
	MarkNotReady(ctx context.Context, pod kube.Ref, closeGate bool) error
	SetCondition(ctx context.Context, pod kube.Ref, c kube.Condition) error
	ReopenGate(ctx context.Context, pod kube.Ref, reason string) error
	AwaitUnlisted(ctx context.Context, namespace string, pods []types.UID) ([]types.UID, error)

	Fail(ctx context.Context, pod kube.Ref) error
	Delete(ctx context.Context, pod kube.Ref) error
	Evict(ctx context.Context, pod kube.Ref) error
	OtherNodeReady(ctx context.Context) error
	ClaimIsLocal(ctx context.Context, namespace, name string) (bool, error)
	BlockingBudgets(ctx context.Context, namespace string, pods []*corev1.Pod) ([]string, error)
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

// Volumes unmounts network volumes. See package volumes.
type Volumes interface {
	Unmount(ctx context.Context, podUID string) (int, error)
	Remaining(podUIDs []string) (string, error)
}

// System is the operating system.
type System interface {
	// Stopping reports whether it is shutting down.
	Stopping(ctx context.Context) (bool, error)
	BootID() string
}

// LastReport is the file with the report of the last shutdown.
func LastReport(stateDir string) state.File[report.Document] {
	return state.File[report.Document](filepath.Join(stateDir, "report.json"))
}

// journalWriter appends to the journal in the run directory.
func (n *Node) journalWriter() func(entry) error {
	journal := journalIn(n.RunDir)
	return func(e entry) error { return n.appendEntry(journal, e) }
}

func journalIn(runDir string) state.Journal[entry] {
	return state.Journal[entry](filepath.Join(runDir, "journal.jsonl"))
}

func (n *Node) receiptFile() state.File[kube.Receipt] {
	return state.File[kube.Receipt](filepath.Join(n.StateDir, "receipt.json"))
}

// undoFile exists from just before the Node is first changed until it is
// restored. It holds the boot's ID.
func (n *Node) undoFile() state.File[string] {
	return state.File[string](filepath.Join(n.StateDir, "undo.json"))
}

func (n *Node) owesUndo() bool {
	_, err := n.undoFile().Load()
	return !errors.Is(err, fs.ErrNotExist)
}

// stopping takes a system that does not answer to be staying up.
func (n *Node) stopping(ctx context.Context) bool {
	stopping, err := n.System.Stopping(ctx)
	return err == nil && stopping
}
