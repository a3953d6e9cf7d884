package shell

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/winddown-dev/winddown/ordering"
)

// Deafness says whether a command acts on SIGTERM as PID 1, to which the kernel
// delivers only the signals that it has a handler for.
type Deafness int

// The answers.
const (
	// Listens is also the answer for any program that is not known.
	Listens Deafness = iota
	// Idler is a program without handlers, such as sleep.
	Idler
	// Shell is a shell that stays PID 1, and has no trap that would run.
	Shell
	// SomeShells is a list that ends in a program. dash and bash before 5.1 stay
	// PID 1, where BusyBox and later bash turn into that program.
	SomeShells
)

// AsPID1 says how argv takes its stop signal.
func AsPID1(argv []string) Deafness {
	if name, _ := unwrap(argv); name == "sleep" || name == "tail" || name == "cat" {
		return Idler
	}
	list := sequence(script(argv))
	if len(list) == 0 {
		return Listens
	}
	var execs int
	var opaque, trapped bool
	for _, stmt := range list {
		syntax.Walk(stmt, func(node syntax.Node) bool {
			switch argv := words(node); {
			case len(argv) < 2:
			case argv[0] == "exec":
				execs++
			case argv[0] == "trap":
				trapped = trapped || (argv[1] != "" && slices.ContainsFunc(argv[2:], stopSignal.MatchString))
			default:
				opaque = opaque || slices.Contains([]string{".", "source", "eval"}, argv[0])
			}
			return true
		})
	}

	last := list[len(list)-1]
	final := words(last.Cmd)
	length, _ := statementLength(last)
	switch {
	case execs == 1 && len(final) > 1 && final[0] == "exec":
		return AsPID1(final)
	case opaque || execs > 0:
		return Listens
	case trapped && length < time.Hour: // a trap runs only once the command in the foreground has ended
		return Listens
	case len(final) == 0 || final[0] == "wait" || AsPID1(final) != Listens:
		return Shell
	case len(list) == 1:
		return Listens
	default:
		return SomeShells
	}
}

var (
	stopSignal = regexp.MustCompile(`(?i)^((SIG)?(TERM|INT|QUIT)|EXIT|0|2|3|15)$|\$`)
	quitPath   = regexp.MustCompile(`(?i)(^|/)(quitquitquit|quit|shutdown)/?($|\?)`)
	// harmless signals reload or probe a process.
	harmless = regexp.MustCompile(`^-?(SIG)?(0|HUP|USR[12]|WINCH)$`)
)

// QuitsAt reports whether a request for that path or URL is meant to end a server.
func QuitsAt(path string) bool { return quitPath.MatchString(path) }

// Quits reports whether a hook tells its container to exit, and how long it
// sleeps first. One that waits for anything else first does not count.
func Quits(argv []string) (after time.Duration, quits bool) {
	list := sequence(script(argv))
	if len(list) == 0 {
		name, args := unwrap(argv)
		if name == "kill" || name == "pkill" || name == "killall" {
			return 0, !slices.ContainsFunc(args, harmless.MatchString) && (len(args) == 0 || args[0] != "-1")
		}
		return 0, !slices.Contains(builtins, name) && slices.ContainsFunc(args, func(arg string) bool {
			return arg == "stop" || arg == "graceful-stop" || (QuitsAt(arg) && (!strings.HasPrefix(arg, "/") || arg == "/quitquitquit"))
		}) && !slices.Contains(instant, name)
	}
	for _, stmt := range list {
		if cmd, ok := stmt.Cmd.(*syntax.BinaryCmd); ok { // "a || true"
			stmt = cmd.X
		}
		if more, quits := Quits(words(stmt.Cmd)); quits {
			return after + min(more, ordering.Never-after), true
		}
		d, certain := statementLength(stmt)
		if !certain {
			break
		}
		after += min(d, ordering.Never-after)
	}
	return 0, false
}
