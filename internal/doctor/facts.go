package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/config"
	"github.com/winddown-dev/winddown/internal/lint/plan"
	"github.com/winddown-dev/winddown/internal/node/kubelet"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/systemd"
)

const (
	orderedUnit = "winddown-shutdown.service"
	// defaultLimit is logind's, until a file sets another.
	defaultLimit = 5 * time.Second
)

// facts is all that a diagnosis of the node rests on.
type facts struct {
	// version is the kubelet's, once the pods have been examined.
	version ordering.KubeletVersion
	root    string
	live    bool

	kubelet kubelet.Config
	// process has PID 0 if no kubelet runs.
	process kubelet.Process
	// kubeletUnit is the service to restart, such as k3s.
	kubeletUnit string
	// agent is what runs or, failing that, what is installed.
	agent                      Agent
	agentRuns, orderedUnitRuns bool
	configErr                  error
	// prerequisites are the checks of what winddown depends on, and unmet those that failed.
	prerequisites []api.Check
	unmet         []api.Finding
	// advice has what would make a shutdown better, though it is graceful without.
	advice []api.Finding

	// noLogind says why logind is missing, and is empty if it is not.
	noLogind string
	// limit is the live one, or else that of the last of limits.
	limit       time.Duration
	limits      []timeSpan
	holders     []string
	stopTimeout time.Duration
}

func gather(ctx context.Context, node Node) (f facts, err error) {
	if _, err := os.ReadDir(node.Root); err != nil {
		return f, err
	}
	f = facts{root: node.Root, live: node.Live != nil, limit: defaultLimit, stopTimeout: plan.StopTimeout}
	if err := errors.Join(f.readSystemd(), f.readKubelet(ctx, node)); err != nil {
		return f, err
	}
	f.readWinddown()
	if f.live {
		f.ask(ctx, node.Live)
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

// masked takes a path below /etc/systemd.
func (f *facts) masked(file string) bool {
	target, _ := os.Readlink(filepath.Join(f.path("/etc/systemd/"+filepath.Dir(file)), filepath.Base(file)))
	return target == os.DevNull
}

type timeSpan struct {
	Value time.Duration
	File  string
	Line  int
}

func (f *facts) timeSpans(name, section, key string) (spans []timeSpan, err error) {
	all, err := systemd.Assignments(f.root, name)
	for _, a := range all {
		if span, ok := a.TimeSpan(); ok && a.Section == section && a.Key == key {
			spans = append(spans, timeSpan{span, a.File, a.Line})
		}
	}
	return spans, err
}

func (f *facts) readSystemd() (err error) {
	if f.limits, err = f.timeSpans("logind.conf", "Login", "InhibitDelayMaxSec"); err != nil {
		return err
	} else if len(f.limits) > 0 {
		f.limit = f.limits[len(f.limits)-1].Value
	}
	timeouts, err := f.timeSpans("system.conf", "Manager", "DefaultTimeoutStopSec")
	if len(timeouts) > 0 {
		if f.stopTimeout = timeouts[len(timeouts)-1].Value; f.stopTimeout == 0 || f.stopTimeout > config.Longest {
			f.stopTimeout = config.Longest
		}
	}
	// A tree may hold only configuration, so it takes evidence to miss logind.
	if f.masked("system/systemd-logind.service") {
		f.noLogind = "systemd-logind.service is masked"
	} else if f.has("/usr/lib/systemd/systemd", "/lib/systemd/systemd") && !f.has("/usr/lib/systemd/systemd-logind", "/lib/systemd/systemd-logind") {
		f.noLogind = "systemd is installed without systemd-logind"
	}
	return err
}

func (f *facts) readWinddown() {
	if len(f.glob("/etc/systemd/system/*.wants/winddown.service")) == 0 || f.masked("system/winddown.service") {
		return
	}
	settings := config.New()
	settings.Mode = config.Enforce // as the unit has it
	if err := settings.Load(f.path(config.DefaultPath)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.configErr = err
	}
	f.agent = Agent{Mode: settings.Mode, Budget: settings.Policy.Budget, ReplacesKubelet: settings.ReplacesKubelet()}
	f.orderedUnitRuns = !f.masked("system/"+orderedUnit) && f.has("/etc/systemd/system/"+orderedUnit, "/usr/lib/systemd/system/"+orderedUnit, "/lib/systemd/system/"+orderedUnit)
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
	if f.configErr = cmp.Or(live.ConfigErr, f.configErr); f.configErr == nil && f.agent.Refused != "" {
		f.configErr = errors.New(f.agent.Refused)
	}
	if f.agent.enforces() && (!f.holds("kubelet") || f.agent.ReplacesKubelet) {
		f.checkPrerequisites(ctx, live)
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
