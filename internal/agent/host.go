package agent

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/agent/trigger"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/api/resource"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/kube"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/fence"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/node/pidfd"
	"github.com/winddown-dev/winddown/internal/node/volumes"
	"github.com/winddown-dev/winddown/internal/shutdown"
	"github.com/winddown-dev/winddown/internal/shutdown/cluster"
	"github.com/winddown-dev/winddown/runtime"
	"github.com/winddown-dev/winddown/systemd"
)

// Host is what an agent uses of its machine and cluster, besides the runtime.
type Host struct {
	shutdown.Host
	Specs inventory.Sources
	// Watch is nil where there is no API server, and the next three without systemd.
	Watch      *inventory.Watch
	Logind     func(context.Context) (*systemd.Logind, error)
	UnitActive func(ctx context.Context, unit string) (bool, error)
	// Processes is nil unless the agent may signal containers directly.
	Processes *pidfd.Finder
	// Publish puts annotations on the Node, and Check asks the controller for a verdict.
	// Both are nil without an API server.
	Publish func(context.Context, map[string]*string) error
	Check   func(ctx context.Context, ofCommand bool, patience time.Duration) (resource.Status, error)
	// Answer is nil without an API server too. See [cluster.Controller.Answer].
	Answer func(ctx context.Context, seen string, patience time.Duration) (resource.NodeShutdown, error)
	// Timers is nil without systemd.
	Timers trigger.Timers
	// Root is the way to the node's files.
	Root string
	// RaiseLimit has logind allow at least limit, where it now allows live.
	RaiseLimit func(ctx context.Context, limit, live time.Duration) error
	// These say why the fence would not hold, and why the API server would refuse.
	CheckFence, CheckCredentials func(context.Context) error
	// KubeletConfig returns the running kubelet's, or the zero value.
	KubeletConfig func() (kubelet.Config, error)
	// Node is nil without an API server. See [kube.Client.Node].
	Node func(context.Context) (*corev1.Node, error)
	// Kubelet returns the running kubelet, whose PID is 0 if there is none.
	Kubelet func(context.Context) (kubelet.Process, error)
	// Services runs the takeover's. StoppedForGood tells "systemctl stop" of the agent from a restart.
	Services       fence.Services
	StoppedForGood func(context.Context) bool
	// Rebooting reports whether the system, which is stopping, is known to start again.
	Rebooting func(context.Context) bool
	// PowerOffTime is the hypervisor's, or 0.
	PowerOffTime time.Duration
}

// podDeadMan is how long the fence outlives an agent in a pod, which only the
// paused kubelet could restart.
const podDeadMan = 20 * time.Second

// NewLocator returns what completes the settings from this node's kubelet.
func NewLocator(s *config.Settings, manager *systemd.Manager) *kubelet.Locator {
	unit := s.KubeletUnit
	return &kubelet.Locator{Given: s.Identity, NodeNameOf: kube.NodeNameOf, Find: func(ctx context.Context) (kubelet.Process, error) {
		p, err := kubelet.Find(ctx, manager, unit)
		if err != nil && unit != "" { // a mistyped unit fails the fence, but must not cost the credentials too
			return kubelet.Find(ctx, manager, "")
		}
		return p, err
	}}
}

// FindRuntime returns the endpoint that the user has named, or else the kubelet's: a
// node may run a second runtime, such as Docker's containerd. At boot, the kubelet's
// files stand in for its process.
func FindRuntime(s *config.Settings) (string, error) {
	if s.RuntimeEndpoint != "" || os.Getenv("CONTAINER_RUNTIME_ENDPOINT") != "" || s.InPod() {
		return runtime.Discover(s.RuntimeEndpoint)
	}
	manager := &systemd.Manager{Address: s.BusAddress}
	defer manager.Close()
	if p, _ := NewLocator(s, manager).Find(context.Background()); p.PID != 0 { // the fence reports an error
		return runtime.Discover(p.Setup().RuntimeEndpoint())
	}
	return runtime.Discover(kubelet.Installed("/", s.KubeletUnit).RuntimeEndpoint())
}

// ThisHost returns the machine that the process runs on, as far as it can see it.
func ThisHost(s *config.Settings, client *runtime.Client, manager *systemd.Manager, log *zap.Logger) (Host, error) {
	root, blind := s.NodeRoot()
	if blind != nil && s.Mode == config.Enforce {
		return Host{}, blind // it would find no kubelet to fence
	}
	locator := NewLocator(s, manager)
	cluster := cluster.New(kube.New(locator.Identity))
	watch := inventory.NewWatch(cluster.Client, log)
	kubeletFence := &fence.Fence{Systemd: manager, Unit: s.KubeletUnit, RuntimePID: client.PID, RunDir: s.RunDir, Log: log}
	host := Host{
		Host: shutdown.Host{
			Cluster: cluster, Fence: kubeletFence, System: system{manager},
			Volumes: &volumes.Unmounter{Machine: &volumes.Host{Proc: "/proc", FindKubelet: locator.Find, Exec: func(ctx context.Context, command ...string) error {
				return manager.Run(ctx, "winddown-unmount", command...)
			}}},
		},
		Specs: inventory.Sources{API: watch.Pods, Identity: locator.Identity, StateDir: s.StateDir},
		Watch: watch, Publish: cluster.Annotate, Check: cluster.Check, Answer: cluster.Answer, Timers: manager, CheckFence: kubeletFence.Check, CheckCredentials: cluster.CheckCredentials,
		Kubelet: locator.Find, Services: manager, PowerOffTime: node.PowerOffTime(os.DirFS("/sys/class/dmi/id")),
		Rebooting: manager.Rebooting, Node: cluster.Node,
		StoppedForGood: func(ctx context.Context) bool { return !s.InPod() && manager.IsBeingStopped(ctx, os.Getpid()) },
		KubeletConfig: func() (kubelet.Config, error) {
			p, err := locator.Find(context.Background())
			if p.PID == 0 {
				return kubelet.Config{}, cmp.Or(blind, err)
			}
			return p.Config()
		},
	}
	if blind == nil {
		host.Userspace = manager.Userspace(context.Background())
		host.Root, host.UnitActive = root, manager.Active
		host.RaiseLimit = func(ctx context.Context, limit, live time.Duration) error {
			return manager.RaiseInhibitDelayIn(ctx, root, limit, live)
		}
		host.Logind = func(ctx context.Context) (*systemd.Logind, error) { return systemd.DialLogind(ctx, s.BusAddress) }
	}
	if s.Mode == config.Enforce && s.SignalPath != "cri" {
		host.Processes = &pidfd.Finder{Runtime: client}
	}
	if s.InPod() {
		kubeletFence.DeadMan = podDeadMan
	}
	return host, nil
}

// system reads /proc, without which there is no kubelet to fence either.
type system struct{ *systemd.Manager }

// End goes through systemctl, which tells logind and heeds a prepared kexec.
func (s system) End(ctx context.Context, how api.Cause) error {
	return s.Run(ctx, "winddown-"+string(how), "systemctl", string(how))
}

func (s system) Tell(ctx context.Context, text string) error {
	return s.Run(ctx, "winddown-wall", "wall", text)
}

func (system) BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
