package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/lint/findings"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
	"github.com/winddown-dev/winddown/ordering"
	"github.com/winddown-dev/winddown/runtime"
)

func examineProcess(pod *corev1.Pod, c *corev1.Container, p runtime.Process) (found []api.Finding) {
	proc := "/proc/" + strconv.Itoa(p.PID)
	if hook := podspec.PreStop(c); hook != nil && hook.Exec != nil {
		programs := shell.Programs(hook.Exec.Command)
		if i := slices.IndexFunc(programs, func(program string) bool { return lacks(proc+"/root", p, program) }); i >= 0 {
			found = append(found, findings.PreStopBinaryMissing.Finding(
				fmt.Sprintf("Its preStop hook needs %q, which the container does not have.", programs[i]), findings.WithoutProgram(pod, c)))
		}
	}
	// It takes two looks, as a process that waits for signals wakes now and then.
	if !podspec.EndsByOtherMeans(pod, c) && podspec.Grace(pod) > ordering.MinStopTimeout && ignoresSignal(proc, p.StopSignal) && ignoresSignal(proc, p.StopSignal) {
		name, _ := os.ReadFile(proc + "/comm")
		found = append(found, findings.SignalIgnored.Finding(
			fmt.Sprintf("Its main process, %s, does not act on %s. It will be killed when the %s grace period is over.",
				strings.TrimSpace(string(name)), cmp.Or(p.StopSignal, "SIGTERM"), seconds(podspec.Grace(pod))), findings.ShareProcesses))
	}
	return found
}

// lacks is true only if it can see the container's files, and program is not there.
func lacks(root string, p runtime.Process, program string) bool {
	if _, err := os.ReadDir(root); err != nil {
		return false
	}
	dirs := filepath.SplitList(p.Path)
	if strings.Contains(program, "/") {
		dirs = []string{""}
	}
	return len(dirs) > 0 && !slices.ContainsFunc(dirs, func(dir string) bool {
		file := filepath.Join(dir, program)
		if !filepath.IsAbs(file) {
			file = filepath.Join(p.Dir, file)
		}
		path, err := securejoin.SecureJoin(root, file)
		if err != nil {
			return true
		}
		info, err := os.Stat(path)
		return os.IsPermission(err) || (err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0)
	})
}

// ignoresSignal reads the process at proc. If the runtime does not name the stop signal,
// any of those that images choose will do.
func ignoresSignal(proc, stopSignal string) bool {
	signals := []unix.Signal{unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGWINCH}
	if stopSignal != "" {
		signals = []unix.Signal{unix.SignalNum(stopSignal)}
	}
	status, err := os.ReadFile(proc + "/status")
	if err != nil || signals[0] == 0 || signals[0] == unix.SIGKILL {
		return false
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(status)) {
		if words := strings.Fields(line); len(words) > 1 {
			fields[words[0]] = words[len(words)-1]
		}
	}
	in := func(field string) func(unix.Signal) bool {
		mask, _ := strconv.ParseUint(fields[field], 16, 64)
		return func(s unix.Signal) bool { return mask&(1<<(s-1)) != 0 }
	}
	// A signal that is blocked is read from a signalfd, or with sigwait as by
	// tini. During that call the mask does not show it.
	waitsIn, err := os.ReadFile(proc + "/wchan")
	if slices.ContainsFunc(signals, in("SigCgt:")) || slices.ContainsFunc(signals, in("SigBlk:")) ||
		err != nil || string(waitsIn) == "0" || strings.Contains(string(waitsIn), "sigtimedwait") {
		return false
	}
	return fields["NSpid:"] == "1" || in("SigIgn:")(signals[0])
}
