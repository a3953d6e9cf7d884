package findings

import (
	"fmt"
	"path"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/ordering"
)

// SignalIgnored is also what doctor finds in a live process.
var SignalIgnored = report.Rule{
	ID: "signal-ignored", Severity: report.Warning,
	Summary: "A container's PID 1 will not act on its stop signal.",
	Detail:  "The kernel gives PID 1 only the signals that it has a handler for. sleep, tail, cat and a shell without a trap have none, so they run until SIGKILL. A pod that shares its process namespace, or whose hook may end the process, is left alone. plan reads the command, and doctor the running process.",
}

// ShareProcesses is the remedy for a program that has no handler.
var ShareProcesses = remedy("Have it handle the signal, or keep it from being PID 1 with this in the pod's spec:", "shareProcessNamespace: true")

var signalIgnored = rule{SignalIgnored, func(s subject) (found []finding) {
	for _, c := range s.plan.Containers {
		spec, wait := podspec.Container(s.spec, c.Name), *c.KillAt-*c.SignalAt
		if podspec.Grace(s.spec) <= ordering.MinStopTimeout {
			break // its author means it to be killed
		}
		f := finding{container: c.Name, field: "command"}
		switch podspec.Deafness(s.spec, spec) {
		case shell.Listens:
			continue
		case shell.Idler:
			f.message = fmt.Sprintf("Its PID 1 only idles, with no handler for the stop signal. It is killed %s later.", wait)
			f.remedy = ShareProcesses
		case shell.Shell:
			f.message = fmt.Sprintf("Its PID 1 is %s, with no trap that would run at the stop signal. It is killed %s later.", path.Base(podspec.Command(spec)[0]), wait)
			f.remedy = remedy(`Begin the script with this, and run its long command as "COMMAND & wait":`, `trap 'kill $!; wait; exit' TERM`)
		case shell.SomeShells:
			f.message = fmt.Sprintf("Its PID 1 is a shell with no trap or exec. In dash, or bash before 5.1, the stop signal reaches nothing, and it is killed %s later.", wait)
			f.remedy = remedy("Put this before the script's last command:", "exec")
		}
		found = append(found, f)
	}
	return found
}}
