package kubelet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/prometheus/procfs"
)

// Process is a process that is, or contains, a kubelet.
type Process struct {
	PID  int
	Args []string
	// Paused says that it has been stopped by a signal.
	Paused bool

	started uint64
}

// Find returns the kubelets that run beside the process near, oldest first.
// Those of nested nodes, such as kind's, are in deeper PID namespaces and do not count.
func Find(near int) ([]Process, error) {
	depth, err := namespaceDepth(near)
	if err != nil {
		return nil, fmt.Errorf("look for a kubelet: %w", err)
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("look for a kubelet: %w", err)
	}
	var found []Process
	for _, proc := range all {
		// Errors here mean that the process has gone.
		name, _ := proc.Comm()
		if !slices.Contains([]string{"kubelet", "kubelite", "k3s", "k3s-server", "k3s-agent"}, name) {
			continue
		}
		p, alive := Inspect(proc.PID)
		isTool := name == "k3s" && !slices.Contains(p.Args, "server") && !slices.Contains(p.Args, "agent")
		if d, _ := namespaceDepth(proc.PID); alive && !isTool && d == depth {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b Process) int { return cmp.Compare(a.started, b.started) })
	return found, nil
}

func namespaceDepth(pid int) (int, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return len(status.NSpids), err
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
	return Process{PID: pid, Args: args, Paused: s.State == "T", started: s.Starttime}, err == nil
}

// Alive reports whether p still exists, and not just another process with its PID.
func (p Process) Alive() bool {
	_, s, alive := stat(p.PID)
	return alive && s.Starttime == p.started
}

// IsParentOf reports whether p started the process with that PID.
func (p Process) IsParentOf(pid int) bool {
	_, s, alive := stat(pid)
	return alive && s.PPID == p.PID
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
	joined, _ := securejoin.SecureJoin(root, path) // empty on failure, which opens nothing
	return joined
}

// Config reads the files that p was configured with.
func (p Process) Config() (Config, error) {
	var paths []string
	if path := p.path("config"); path != "" {
		paths = append(paths, p.reach(path))
	}
	if dir := p.path("config-dir"); dir != "" {
		dropIns, _ := filepath.Glob(filepath.Join(p.reach(dir), "*.conf")) // fails only on a malformed pattern
		paths = append(paths, dropIns...)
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
