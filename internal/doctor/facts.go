package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/kubelet"
	"github.com/winddown-dev/winddown/internal/plan"
	"github.com/winddown-dev/winddown/systemd"
)

const (
	orderedUnit = "winddown-shutdown.service"
	// defaultLimit is logind's, until a file sets another.
	defaultLimit = 5 * time.Second
)

// facts is all that a diagnosis of the node rests on.
type facts struct {
	root string
	live bool

	kubelet kubelet.Config
	// process has PID 0 if no kubelet runs.
	process kubelet.Process
	// agent is what runs or, failing that, what is installed.
	agent                      Agent
	agentRuns, orderedUnitRuns bool

	// noLogind says why logind is missing, and is empty if it is not.
	noLogind string
	// limit is the live one, or else that of the last of limits.
	limit       time.Duration
	limits      []systemd.Assignment
	holders     []string
	stopTimeout time.Duration
}

func gather(ctx context.Context, p Patient) (f facts, err error) {
	if _, err := os.ReadDir(p.Root); err != nil {
		return f, err
	}
	f = facts{root: p.Root, live: p.Live != nil, limit: defaultLimit, stopTimeout: plan.StopTimeout}
	if err := errors.Join(f.readSystemd(), f.readKubelet(p.KubeletConfig), f.readWinddown()); err != nil {
		return f, err
	}
	if f.live {
		f.ask(ctx, p.Live)
	}
	return f, nil
}

// path returns the way to a file of the tree, whose links stay within it.
func (f *facts) path(file string) string {
	path, _ := securejoin.SecureJoin(f.root, file) // empty on failure, which opens nothing
	return path
}

func (f *facts) has(files ...string) bool {
	return slices.ContainsFunc(files, func(file string) bool {
		info, err := os.Stat(f.path(file))
		return err == nil && info.Mode().IsRegular()
	})
}

// glob returns paths within the tree.
func (f *facts) glob(pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(f.root), pattern[1:]) // fails only on a malformed pattern
	for i := range matches {
		matches[i] = "/" + matches[i]
	}
	return matches
}

func (f *facts) masked(unit string) bool {
	target, _ := os.Readlink(filepath.Join(f.path("/etc/systemd/system"), unit))
	return target == os.DevNull
}

func (f *facts) readSystemd() (err error) {
	if f.limits, err = systemd.Assignments(f.root, "logind.conf", "Login", "InhibitDelayMaxSec"); err != nil {
		return err
	} else if len(f.limits) > 0 {
		f.limit = f.limits[len(f.limits)-1].Value
	}
	timeouts, err := systemd.Assignments(f.root, "system.conf", "Manager", "DefaultTimeoutStopSec")
	if len(timeouts) > 0 {
		if f.stopTimeout = timeouts[len(timeouts)-1].Value; f.stopTimeout == 0 || f.stopTimeout > config.Longest {
			f.stopTimeout = config.Longest
		}
	}
	// A tree may hold only configuration, so it takes evidence to miss logind.
	if f.masked("systemd-logind.service") {
		f.noLogind = "systemd-logind.service is masked"
	} else if f.has("/usr/lib/systemd/systemd", "/lib/systemd/systemd") && !f.has("/usr/lib/systemd/systemd-logind", "/lib/systemd/systemd-logind") {
		f.noLogind = "systemd is installed without systemd-logind"
	}
	return err
}

// usualConfigs are those of kubeadm, EKS, GKE, AKS and others.
var usualConfigs = []string{
	"/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet/config.json", "/etc/kubernetes/kubelet/kubelet-config.json",
	"/home/kubernetes/kubelet-config.yaml", "/etc/default/kubeletconfig.json", "/etc/kubernetes/kubelet.yaml", "/etc/kubernetes/kubelet-config.yaml",
}

var configFlag = regexp.MustCompile(`(?m)^[^#\n]*?--(config|config-dir)[= ](/[^\s"']+)`)

func (f *facts) readKubelet(given string) (err error) {
	if f.live {
		if kubelets, _ := kubelet.Find(os.Getpid()); len(kubelets) > 0 { // without /proc, the files have to do
			f.process = kubelets[0]
		}
	}
	switch {
	case given != "":
		f.kubelet, err = kubelet.ReadConfig(given)
	case f.process.Flag("config") != "":
		f.kubelet, err = f.process.Config()
	default:
		f.kubelet, err = kubelet.ReadConfig(f.kubeletConfigs()...)
	}
	return err
}

// kubeletConfigs goes by the kubelet's unit, and else by the usual places.
func (f *facts) kubeletConfigs() (paths []string) {
	flags := map[string]string{"config-dir": "/var/lib/rancher/*/agent/etc/kubelet.conf.d"}
	if i := slices.IndexFunc(usualConfigs, func(file string) bool { return f.has(file) }); i >= 0 {
		flags["config"] = usualConfigs[i]
	}
	var units []string
	for _, dir := range []string{"/lib", "/usr/lib", "/etc"} {
		units = slices.Concat(units, []string{dir + "/systemd/system/kubelet.service"}, f.glob(dir+"/systemd/system/kubelet.service.d/*.conf"))
	}
	for _, unit := range units {
		if !f.has(unit) {
			continue
		}
		text, _ := os.ReadFile(f.path(unit)) // the usual places stand in
		for _, m := range configFlag.FindAllSubmatch(text, -1) {
			flags[string(m[1])] = string(m[2])
		}
	}
	for _, file := range append([]string{flags["config"]}, f.glob(filepath.Join(flags["config-dir"], "*.conf"))...) {
		if f.has(file) {
			paths = append(paths, f.path(file))
		}
	}
	return paths
}

func (f *facts) readWinddown() error {
	if len(f.glob("/etc/systemd/system/*.wants/winddown.service")) == 0 || f.masked("winddown.service") {
		return nil
	}
	settings := config.New()
	settings.Mode = config.Enforce // as the unit has it
	if err := settings.Load(f.path(config.DefaultPath)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.agent = Agent{Mode: settings.Mode, Budget: settings.Policy.Budget}
	f.orderedUnitRuns = !f.masked(orderedUnit) && f.has("/etc/systemd/system/"+orderedUnit, "/usr/lib/systemd/system/"+orderedUnit, "/lib/systemd/system/"+orderedUnit)
	return nil
}

func (f *facts) ask(ctx context.Context, live *Live) {
	f.noLogind = ""
	if err := f.askLogind(ctx, live); err != nil {
		f.noLogind = fmt.Sprint("logind does not answer (", err, ")")
	}
	f.orderedUnitRuns, _ = live.UnitActive(ctx, orderedUnit) // no systemd, no unit
	if agent, err := live.Agent(ctx); err == nil {
		f.agent, f.agentRuns = agent, true
	} else if slices.Contains(f.holders, "winddown") && errors.Is(err, fs.ErrPermission) { // its socket takes root
		f.agent.Mode, f.agentRuns = config.Enforce, true
	}
}

func (f *facts) askLogind(ctx context.Context, live *Live) error {
	logind, err := live.Logind(ctx)
	if err != nil {
		return err
	}
	defer logind.Close()
	if f.holders, err = logind.Holders(ctx); err == nil {
		f.limit, err = logind.Limit(ctx)
	}
	return err
}
