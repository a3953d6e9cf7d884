// Package config has the node's settings, which come from flags and from a file with
// the same names.
//
// It touches that file and the environment, which it only reads, and config.json, where
// it keeps the last valid settings.
package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/internal/policy/graph"
)

// DefaultPath is the file that is read, if it exists, when none is named.
const DefaultPath = "/etc/winddown/config.yaml"

// Longest bounds every configured duration.
const Longest = 24 * time.Hour

// LeastLimit is the least delay that logind has to allow. With less, the ordered
// unit does better.
const LeastLimit = 15 * time.Second

// LimitMargin is how far above reboot-timeout and the budget the agent raises logind's limit.
const LimitMargin = 10 * time.Second

// The modes.
const (
	Observe = "observe"
	Enforce = "enforce"
)

// What becomes of the kubelet's own graceful node shutdown.
const (
	Keep    = "keep"
	Replace = "replace"
)

// When a pod that can move loses its object.
const (
	// ReleaseAuto deletes it once the agent has stopped it.
	ReleaseAuto = "auto"
	// ReleaseEarly has the controller evict it before the fence, and the kubelet stop it.
	ReleaseEarly = "early"
	ReleaseNever = "never"
)

// NoNotice has the agent ask no cloud.
const NoNotice = "off"

// Settings is the configuration of one node.
type Settings struct {
	Mode            string
	RuntimeEndpoint string
	Identity        kubelet.Identity
	StateDir        string
	RunDir          string
	Listen          string
	Expose          bool
	ExecProbes      bool
	KubeletUnit     string
	KubeletShutdown string
	BusAddress      string
	Release         string
	SignalPath      string
	LogLevel        string
	Notice          string
	NoticeURL       string
	NoticePeriod    time.Duration
	// PoweroffDeadline is 0 if it is not set.
	PoweroffDeadline time.Duration
	RebootTimeout    time.Duration
	RebootSentinel   string
	CheckInterval    time.Duration
	Policy           graph.Policy

	flags *pflag.FlagSet
	text  []byte // of the file
	// reportsOnly means that the command does nothing to the node.
	reportsOnly bool
}

// New returns the defaults.
func New() *Settings {
	s := &Settings{
		Mode: Observe, KubeletShutdown: Keep, Release: ReleaseAuto, SignalPath: "auto", LogLevel: "info", Listen: "127.0.0.1:9775",
		Notice: NoNotice, NoticePeriod: 30 * time.Second, RebootTimeout: 5 * time.Minute, CheckInterval: 5 * time.Minute, Policy: graph.Default(),
	}
	if os.Getenv("WINDDOWN_MODE") == Enforce {
		s.Mode = Enforce
	}
	stateDir, runDir := defaultDirs()

	f := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	f.Var(Choice(&s.Mode, Observe, Enforce), "mode", "whether to carry shutdowns out")
	f.StringVar(&s.RuntimeEndpoint, "runtime-endpoint", "", "the CRI socket (default: $CONTAINER_RUNTIME_ENDPOINT, the kubelet's, the one in /etc/crictl.yaml, or the only known socket that exists)")
	f.StringVar(&s.Identity.Kubeconfig, "kubeconfig", os.Getenv("KUBECONFIG"), "credentials for the API server (default: $KUBECONFIG, a pod's service account, or the kubelet's)")
	f.StringVar(&s.Identity.NodeName, "node-name", os.Getenv("NODE_NAME"), "this node's name (default: $NODE_NAME, or the kubelet's)")
	f.StringVar(&s.Identity.StaticPodPath, "pod-manifest-path", "", "where static pods' manifests are (default: the kubelet's)")
	f.StringVar(&s.Identity.PodUID, "pod-uid", os.Getenv("WINDDOWN_POD_UID"), "the pod that the agent runs in, if any")
	f.StringVar(&s.Identity.APIServer, "api-server", "", "the URL at which a pod reaches the API server (default: the kubelet's, or else the Service's)")
	f.StringVar(&s.StateDir, "state-dir", stateDir, "where to keep what outlives a reboot")
	f.StringVar(&s.RunDir, "run-dir", runDir, "where to keep the control socket and the journal; a reboot has to clear it")
	f.Var(address{&s.Listen}, "listen", "the agent's HTTP address")
	f.BoolVar(&s.Expose, "expose", false, "serve addresses, plans and reports off loopback too")
	f.BoolVar(&s.ExecProbes, "exec-probes", false, "run exec probes, instead of going by the kubelet's results")
	f.StringVar(&s.KubeletUnit, "kubelet-unit", "", "the kubelet's systemd service (default: found)")
	f.Var(Choice(&s.KubeletShutdown, Keep, Replace), "kubelet-shutdown", "where the kubelet's own graceful node shutdown is on: keep leaves reboots to it, and replace turns it off while the agent runs")
	f.StringVar(&s.BusAddress, "bus-address", "", "the D-Bus of logind and systemd (default: the system bus)")
	f.Var(Duration(&s.Policy.Budget, time.Second), "budget", "the longest that stopping a node's pods may take")
	f.Var(Duration(&s.Policy.Settle, 0), "settle", "the pause between withdrawing pods and stopping them")
	f.Var(Choice(&s.Policy.Replace, api.ReplaceFirst, api.ReplaceAfter), "replace", "first evicts pods, and lets them serve until they are replaced; after neither evicts nor waits, so only the node's turn heeds disruption budgets")
	f.Var(Choice(&s.Release, ReleaseAuto, ReleaseEarly, ReleaseNever), "release", "auto deletes stopped pods that can move to another node; early has the controller evict them before the kubelet is paused; with never, no pod is evicted or deleted, which implies replace=after")
	f.Var(Duration(&s.RebootTimeout, 0), "reboot-timeout", "how long a plain reboot may wait for its turn and for replacements before the budget begins; 0 waits within the budget only")
	f.StringVar(&s.RebootSentinel, "reboot-sentinel", "/var/run/reboot-required", "the file on the node that asks for a reboot, for \"winddown roll --if-required\"")
	f.Var(Choice(&s.SignalPath, "auto", "cri"), "signal-path", "how stop signals go: auto signals a process directly where that is sure, and cri always asks the runtime")
	f.Var(Choice(&s.Notice, NoNotice, "aws", "gcp", "azure"), "notice", "the cloud whose termination notice starts a shutdown")
	f.Var(baseURL{&s.NoticeURL}, "notice-url", "where to ask for that notice (default: the cloud's metadata service)")
	f.Var(Duration(&s.NoticePeriod, 2*time.Second), "notice-period", "how long a preempted machine has on GCP, whose notice does not say")
	f.Var(Duration(&s.PoweroffDeadline, 0), "poweroff-deadline", "when the machine loses power after a power-off that winddown did not begin (default: the kubelet's period where winddown took over, or else the platform's)")
	f.Var(Duration(&s.CheckInterval, 0), "check-interval", "how often the agent checks whether a reboot is safe, while its metrics are scraped; 0 is never")
	f.Var(Choice(&s.LogLevel, "debug", "info", "warn", "error"), "log-level", "the least severe messages to log")
	s.flags = f
	return s
}

// ShutdownPolicy is Policy, but evicts nothing if no pod may be released.
func (s *Settings) ShutdownPolicy() graph.Policy {
	policy := s.Policy
	if !s.Releases() {
		policy.Replace = api.ReplaceAfter
	}
	return policy
}

// Releases reports whether stopped pods are deleted, so that they can move.
func (s *Settings) Releases() bool { return s.Release != ReleaseNever }

// Under returns the settings as they work out on a node of that layout. Where the fence
// also cuts the way to the API server, a pod can be evicted only before it.
func (s *Settings) Under(profile node.Profile) *Settings {
	effective := *s
	if profile.PausesNetwork && s.Releases() {
		effective.Release = ReleaseEarly
	}
	return &effective
}

// ReplacesKubelet reports whether the agent takes over from the kubelet's own graceful
// node shutdown.
func (s *Settings) ReplacesKubelet() bool { return s.Mode == Enforce && s.KubeletShutdown == Replace }

// InPod reports whether the agent is a DaemonSet's, and not a systemd unit.
func (s *Settings) InPod() bool { return s.Identity.PodUID != "" }

// NodeRoot returns the way to the node's files. Only an enforcing pod has one.
func (s *Settings) NodeRoot() (string, error) {
	if !s.InPod() {
		return "/", nil
	}
	const root = "/proc/1/root"
	if _, err := os.Stat(root + "/run/systemd/system"); err != nil {
		return "", fmt.Errorf("this pod cannot see a node that runs systemd, which takes hostPID and CAP_SYS_PTRACE: %w", err)
	}
	return root, nil
}

func defaultDirs() (state, run string) {
	if os.Geteuid() == 0 {
		return "/var/lib/winddown", "/run/winddown"
	}
	home, _ := os.UserHomeDir() // without one, the path is relative
	state = filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local/state")), "winddown")
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		return state, filepath.Join(dir, "winddown")
	}
	return state, filepath.Join(state, "run")
}

// Bind offers the named settings as flags, or all of them if none is named. Every
// command that acts on the node offers run-dir.
func (s *Settings) Bind(flags *pflag.FlagSet, names ...string) {
	s.reportsOnly = len(names) > 0 && !slices.Contains(names, "run-dir")
	s.flags.VisitAll(func(f *pflag.Flag) {
		if len(names) == 0 || slices.Contains(names, f.Name) {
			flags.AddFlag(f)
		}
	})
}
