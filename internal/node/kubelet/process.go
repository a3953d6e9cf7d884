package kubelet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/winddown-dev/winddown/internal/node"
	"github.com/winddown-dev/winddown/internal/node/trust"
)

// Process is a process that is, or contains, a kubelet.
type Process struct {
	PID  int
	Args []string
	// Paused says that it has been stopped by a signal.
	Paused bool
	// Unit is its service, if systemd has vouched for it.
	Unit    string
	Profile node.Profile

	parent  int
	started uint64
}

func stat(pid int) (procfs.Proc, procfs.ProcStat, bool) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return proc, procfs.ProcStat{}, false
	}
	s, err := proc.Stat()
	return proc, s, err == nil && s.State != "Z" && s.State != "X"
}

// Inspect returns the process with that PID, if it is alive.
func Inspect(pid int) (Process, bool) {
	proc, s, alive := stat(pid)
	if !alive {
		return Process{}, false
	}
	args, err := proc.CmdLine()
	profile, _ := node.ProfileOf(s.Comm)
	return Process{PID: pid, Args: args, Paused: s.State == "T", Profile: profile, parent: s.PPID, started: s.Starttime}, err == nil
}

// State reports whether p still exists, and not just another process with its PID,
// and whether it is paused now.
func (p Process) State() (alive, paused bool) {
	_, s, alive := stat(p.PID)
	alive = alive && s.Starttime == p.started
	return alive, alive && s.State == "T"
}

// IsParentOf reports whether p started the process with that PID.
func (p Process) IsParentOf(pid int) bool {
	_, s, alive := stat(pid)
	return alive && p.PID != 0 && s.PPID == p.PID
}

// Flag returns the last value that p's command line gives a flag.
func (p Process) Flag(name string) string {
	var value string
	for i, arg := range p.Args {
		if v, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			value = v
		} else if arg == "--"+name && i+1 < len(p.Args) {
			value = p.Args[i+1]
		}
	}
	return value
}

// path returns a flag that names a file, resolved as p resolves it.
func (p Process) path(flag string) string {
	value := p.Flag(flag)
	if value == "" || filepath.IsAbs(value) {
		return value
	}
	cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", p.PID)) // without it, opening the file will say what is wrong
	return filepath.Join(cwd, value)
}

// reach returns the way from here to one of p's files. From a pod, that is
// through p's own root.
func (p Process) reach(path string) string {
	root := fmt.Sprintf("/proc/%d/root", p.PID)
	theirs, err := os.Stat(root)
	ours, _ := os.Stat("/")
	if path == "" || err != nil || os.SameFile(theirs, ours) {
		return path
	}
	resolved, _ := trust.Resolve(root, path) // whoever opens the file checks it, and says what is wrong
	return cmp.Or(resolved, root+path)
}

// Config reads the files that p was configured with.
func (p Process) Config() (Config, error) {
	var paths []string
	dir := p.reach(p.path("config-dir"))
	if path := p.path("config"); path != "" {
		paths = append(paths, p.reach(path))
	}
	if dir != "" {
		dropIns, _ := filepath.Glob(filepath.Join(dir, "*.conf")) // fails only on a malformed pattern
		paths = append(paths, dropIns...)
	}
	if err := cmp.Or(trust.IfPresent(dir), trust.IfPresent(paths...)); err != nil {
		return Config{}, fmt.Errorf("read the kubelet's config: %w", err)
	}
	config, err := ReadConfig(paths...)
	return p.Override(config), err
}

// Override applies the flags of p's that win over its config.
func (p Process) Override(c Config) Config {
	c.StaticPodPath = cmp.Or(p.path("pod-manifest-path"), c.StaticPodPath)
	if slices.Contains(strings.Split(p.Flag("feature-gates"), ","), "GracefulNodeShutdown=false") {
		c.Groups = nil
	}
	return c
}
