package kubelet

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/winddown-dev/winddown/internal/node"
)

// reexecuted is the name of a process that was started as /proc/self/exe, as k3s is by
// its own wrapper.
const reexecuted = "exe"

// Process is a process that is, or contains, a kubelet.
type Process struct {
	PID  int
	Args []string
	// Paused says that it has been stopped by a signal.
	Paused bool
	// Unit is its service, if systemd has vouched for it.
	Unit string
	// Supervised means that Unit has another main process, whose end would leave this one be.
	Supervised bool
	Profile    node.Profile

	name    string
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
	name := nameOf(s.Comm, args)
	profile, _ := node.ProfileOf(name)
	return Process{PID: pid, Args: args, Paused: s.State == "T", Profile: profile, name: name, parent: s.PPID, started: s.Starttime}, err == nil
}

// nameOf is a process's name, but "k3s" for what k3s's wrapper has started.
func nameOf(comm string, args []string) string {
	if program, _, _ := strings.Cut(strings.Join(args, " "), " "); comm == reexecuted && filepath.Base(program) == "k3s" {
		return "k3s"
	}
	return comm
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
func (p Process) Flag(name string) string { return flags(p.Args).last(name) }

// Config reads the files that p was configured with.
func (p Process) Config() (Config, error) { return p.Setup().Config() }

// KillCommand returns a command that ends p, and no later process with its PID.
func (p Process) KillCommand() []string {
	// The start time is the twentieth field after the name.
	return []string{"sh", "-c", fmt.Sprintf("grep -Eq '[)]( [^ ]+){19} %d ' /proc/%d/stat && kill -KILL %[2]d", p.started, p.PID)}
}

// holdsKubelet is false for k3s's tools, and for the wrapper that k3s becomes with --log.
func (p Process) holdsKubelet() bool {
	title := strings.Fields(strings.Join(p.Args, " ")) // k3s rewrites its command line as one string
	switch {
	case p.Profile.Rancher != "k3s":
		return true
	case len(title) > 1 && title[1] == "init":
		return false
	default:
		return p.name != "k3s" || slices.Contains(title, "server") || slices.Contains(title, "agent")
	}
}

// isScript goes by a script having its interpreter ahead of it on the command line.
func (p Process) isScript() bool { return len(p.Args) > 1 && filepath.Base(p.Args[1]) == p.name }

// isEngine reports whether p is the command of a container engine.
func (p Process) isEngine() bool {
	return slices.Contains([]string{"podman", "docker", "nerdctl", "ctr"}, p.name)
}

// runsInContainer reports whether p is an engine's command that has started kubelet. The
// two are not related as processes, but such a command ends in the container's arguments.
func (p Process) runsInContainer(kubelet Process) bool {
	n := len(kubelet.Args) - 1
	return p.isEngine() && n > 0 && n < len(p.Args) && slices.Equal(p.Args[len(p.Args)-n:], kubelet.Args[1:])
}
