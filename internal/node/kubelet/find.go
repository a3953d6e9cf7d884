package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/winddown-dev/winddown/internal/node"
)

// Services is systemd, whose word nobody but root can forge.
type Services interface {
	UnitOf(ctx context.Context, pid int) (string, error)
	MainPID(ctx context.Context, unit string) (int, error)
}

// Find returns the kubelet that systemd runs, in unit if that is not empty. Its PID is
// 0 if no kubelet runs. Any process can take the kubelet's name, so a name only says
// which processes to ask systemd about.
func Find(ctx context.Context, systemd Services, unit string) (Process, error) {
	named, err := candidates(os.Getpid())
	if err != nil {
		return Process{}, err
	}
	return choose(ctx, systemd, ServiceName(unit), named)
}

// ServiceName completes a unit's name, unless that is empty.
func ServiceName(unit string) string {
	if unit == "" {
		return ""
	}
	return strings.TrimSuffix(unit, ".service") + ".service"
}

// choose fails where it cannot be sure, since pausing another process would leave the
// kubelet to restart whatever winddown stops.
func choose(ctx context.Context, systemd Services, wanted string, candidates []Process) (Process, error) {
	var failure error // one candidate's must not hide the next
	var found Process
	for _, p := range candidates {
		p, err := withService(ctx, systemd, wanted, p)
		switch failure = cmp.Or(failure, err); {
		case p.Unit == "":
		case found.PID == 0:
			found = p
		case p.Unit != found.Unit:
			return Process{}, fmt.Errorf("both %s and %s run a kubelet: choose one with --kubelet-unit", found.Unit, p.Unit)
		case p.parent == found.PID && found.isScript(): // a wrapper of the same name
			found = p
		}
	}
	if found.PID != 0 {
		return found, nil
	}
	if wanted != "" && len(candidates) == 0 { // its process may go by any name
		pid, err := systemd.MainPID(ctx, wanted)
		p, alive := Inspect(pid)
		if !alive {
			return Process{}, err
		} else if p.isEngine() || !p.holdsKubelet() {
			return Process{}, fmt.Errorf("%s runs %s, and the kubelet behind that was not found among this node's processes", wanted, p.name)
		}
		p.Unit = wanted
		return p, nil
	}
	if failure == nil && len(candidates) > 0 {
		failure = fmt.Errorf("no known service could restart the kubelet (process %d): check --kubelet-unit", candidates[0].PID)
	}
	return Process{}, failure
}

// withService fills in the service that runs p as its kubelet, if one does.
func withService(ctx context.Context, systemd Services, wanted string, p Process) (_ Process, failure error) {
	var units []string
	layouts := map[string]node.Profile{}
	for _, profile := range node.Profiles {
		if slices.Equal(profile.Processes, p.Profile.Processes) {
			for _, unit := range profile.Units {
				units, layouts[unit] = append(units, unit), profile
			}
		}
	}
	if wanted != "" {
		units = []string{wanted}
	} else if p.parent == 1 {
		var own string
		if own, failure = systemd.UnitOf(ctx, p.PID); strings.HasSuffix(own, ".service") {
			units = append([]string{own}, units...)
		}
	}
	for _, unit := range units {
		main, err := systemd.MainPID(ctx, unit)
		if err == nil && main != 0 && p.isRunBy(main) {
			if profile, known := layouts[unit]; known {
				p.Profile = profile
			}
			p.Unit, p.Supervised = unit, main != p.PID
			return p, nil
		}
		failure = cmp.Or(failure, err)
	}
	return p, failure
}

// isRunBy allows for a supervisor, and for one wrapper between that and the kubelet.
func (p Process) isRunBy(main int) bool {
	if main == p.PID || main == p.parent {
		return true
	}
	runner, _ := Inspect(main)
	return runner.IsParentOf(p.parent) || runner.runsInContainer(p)
}

// Runs reports whether a kubelet that is not paused runs beside the process near. It
// needs no systemd, since nothing is taken from that kubelet or done to it.
func Runs(near int) (bool, error) {
	named, err := candidates(near)
	return slices.ContainsFunc(named, func(p Process) bool { return !p.Paused }), err
}

// candidates returns root's processes that have a kubelet's name, run beside the
// process near and are in no pod, oldest first.
func candidates(near int) ([]Process, error) {
	beside, err := status(near)
	if err != nil {
		return nil, fmt.Errorf("look for a kubelet: %w", err)
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("look for a kubelet: %w", err)
	}
	var found []Process
	for _, proc := range all {
		name, _ := proc.Comm() // errors here mean that the process has gone
		if _, known := node.ProfileOf(name); !known && name != reexecuted {
			continue
		}
		p, alive := Inspect(proc.PID)
		s, err := status(proc.PID)
		isNested := len(s.NSpids) != len(beside.NSpids) // as the kubelets of kind's nodes are
		if alive && err == nil && p.name != reexecuted && p.holdsKubelet() && !isNested && s.UIDs == [4]uint64{} && !isSetuid(p.PID) && !inPod(cgroups(p.PID), cgroups(1)) {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b Process) int { return cmp.Compare(a.started, b.started) })
	return found, nil
}

func status(pid int) (procfs.ProcStatus, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return proc.NewStatus()
}

// isSetuid catches a program such as sudo, which any user can start under any name.
func isSetuid(pid int) bool {
	info, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	return err == nil && info.Mode()&fs.ModeSetuid != 0
}

func cgroups(pid int) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)) // the process may have gone
	return string(text)
}

// podCgroup matches the name that either cgroup driver makes of a pod's UID.
var podCgroup = regexp.MustCompile(`pod[0-9a-f_-]{32,}`)

// inPod compares with systemd's cgroups, since a whole node may run in a pod.
func inPod(process, systemd string) bool {
	return slices.ContainsFunc(podCgroup.FindAllString(process, -1), func(pod string) bool { return !strings.Contains(systemd, pod) })
}
