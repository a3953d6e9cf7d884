package findings

import (
	"fmt"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/podspec/shell"
	"github.com/winddown-dev/winddown/ordering"
)

// SignalIgnored is also what doctor finds in a live process.
var SignalIgnored = api.Rule{
	ID: "signal-ignored", Severity: api.Warning,
	Summary: "A container's PID 1 will not act on its stop signal, or will not let the server act on it.",
	Detail: "The kernel gives PID 1 only the signals that it has a handler for. sleep, tail, cat and a shell without a trap have none, so they run until SIGKILL. " +
		"npm, npx, pnpm, Yarn and `node --run` either do not pass the signal on or exit without waiting for the server, and su and runuser kill it after 2 s. " +
		"A pod is left alone if it shares its process namespace, if its hook may end the process, or if its command ends by itself. plan assumes that a Job's command does. " +
		"It is only a note if the container idles or belongs to no workload, and so has little to lose. plan judges the command in the manifest, and doctor looks at the running process.",
}

// ShareProcesses is the remedy for a program that has no handler.
var ShareProcesses = remedy("Have it handle the signal, or keep it from being PID 1 with this in the pod's spec:", "shareProcessNamespace: true")

// stayers says, for each shell that may turn into its last command, which of its kinds do not.
var stayers = map[string]string{"sh": "the sh of Debian and Ubuntu, among others, stays PID 1", "bash": "a bash before 5.1 stays PID 1"}

var signalIgnored = rule{SignalIgnored, func(s subject) (found []finding) {
	for _, c := range s.plan.Containers {
		spec, wait := podspec.Container(s.spec, c.Name), *c.KillAt-*c.SignalAt
		if podspec.Grace(s.spec) <= ordering.MinStopTimeout {
			break // its author means it to be killed
		}
		f := finding{container: c.Name, field: "command"}
		switch deafness, program := podspec.Deafness(s.spec, spec); deafness {
		case shell.Listens:
			continue
		case shell.Idler:
			f.message = fmt.Sprintf("Its PID 1 only idles, with no handler for the stop signal. It is killed %s later.", wait)
			f.remedy = ShareProcesses
		case shell.Shell:
			f.message = fmt.Sprintf("Its PID 1 is %s, with no trap that would run at the stop signal. It is killed %s later.", program, wait)
			f.remedy = remedy(`Put exec before the script's last command. If the shell has to stay, run the long command as "COMMAND & wait", and begin the script with:`, `trap 'kill $!; wait; exit' TERM`)
		case shell.SomeShells:
			f.message = fmt.Sprintf("Its script has no exec, so %s. The stop signal then reaches nothing, and it is killed %s later.", stayers[program], wait)
			f.remedy = remedy("Put this before the script's last command:", "exec")
		case shell.Runner:
			f.message = fmt.Sprintf("It is started through %s, so the server either never sees the stop signal or is killed before it has finished.", program)
			f.remedy = remedy("Start the server itself, with the command from the script in package.json, such as:", "command: [node, server.js]")
		case shell.UserSwitch:
			f.message = fmt.Sprintf("It is started through %s, which kills the server 2s after the stop signal.", program)
			f.remedy = remedy("Start the server itself, and set its user in the container's spec:", "securityContext:", "  runAsUser: 1000")
		}
		if podspec.Owner(s.spec) == "" || shell.OnlyIdles(podspec.Command(spec)) {
			f.severity = api.Note
		}
		found = append(found, f)
	}
	return found
}}
