package shell

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// Deafness says how a command fails to act on SIGTERM as PID 1, to which the
// kernel delivers only the signals that it has a handler for.
type Deafness int

// The answers.
const (
	// Listens is also the answer for any program that is not known.
	Listens Deafness = iota
	// Idler is a program without handlers, such as sleep.
	Idler
	// Shell is a shell that stays PID 1, and has no trap that would run.
	Shell
	// SomeShells is a script that ends in a program. Whether the shell stays PID 1
	// or turns into that program depends on which shell the image has.
	SomeShells
	// Runner is a package manager that runs a script. The program in the script
	// either misses the signal or is killed when the package manager exits.
	Runner
	// UserSwitch is su or runuser, which kill their child 2 s after the signal.
	UserSwitch
)

// RunsOn reports whether the container runs until SIGKILL.
func (d Deafness) RunsOn() bool { return d == Idler || d == Shell || d == SomeShells }

// Base is the system that an image is built on, as far as its shells go.
type Base int

// The bases.
const (
	UnknownBase Base = iota
	// Debian's and Ubuntu's sh is a dash that never turns into its last command.
	Debian
	// Alpine's sh and su are BusyBox's.
	Alpine
	// RedHat's sh is a bash, as is that of Fedora and their relatives.
	RedHat
)

// AsPID1 says how argv takes its stop signal, and which program is to blame.
func AsPID1(argv []string, base Base) (Deafness, string) {
	name, args := unwrap(argv)
	top := script(argv)
	list := sequence(top)
	if len(list) == 0 {
		return ofProgram(name, args, base), name
	}
	s, last := surveyOf(list), list[len(list)-1]
	final := words(last.Cmd)
	foreground := len(final) > 0 && !last.Background && !slices.Contains(builtins, final[0]) && !slices.Contains(s.functions, final[0])
	length, sleeps := statementLength(last)
	inner, program := AsPID1(final, base)
	outer := beforeLast(name, base, top, strings.HasSuffix(source(argv), "\n"))
	switch {
	case s.execs == 1 && len(final) > 1 && final[0] == "exec":
		return inner, program
	case s.execs > 0, s.sources && (!foreground || isSourcing(final)): // the file may hold a trap or an exec
		return Listens, name
	case s.trapped && (!foreground || s.waits || (sleeps && length < time.Hour)):
		return Listens, name
	case s.trapped, !foreground, inner.RunsOn() && outer != Listens: // a trap runs only once the command in the foreground has ended
		return Shell, name
	case inner != Listens:
		return inner, program
	default:
		return outer, name
	}
}

// ofProgram knows the programs that are no shells. On Alpine, the shell through
// which npm and pnpm start a script turns into it, and they pass the signal on and
// wait. uv, poetry and make do so anywhere, and so does "pnpm exec".
func ofProgram(name string, args []string, base Base) Deafness {
	switch {
	case name == "sleep" || idles(name, args):
		return Idler
	case name == "yarn", name == "node" && slices.Contains(args[:min(1, len(args))], "--run"):
		return Runner
	case base == Alpine:
		return Listens
	case name == "npm", name == "npx", name == "pnpm" && !slices.Contains(args, "exec"):
		return Runner
	case name == "su", name == "runuser":
		return UserSwitch
	default:
		return Listens
	}
}

// beforeLast says whether a shell stays PID 1 while the last command of its script runs.
func beforeLast(shell string, base Base, script []*syntax.Stmt, endsInNewline bool) Deafness {
	list, n := sequence(script), len(script)
	last := list[len(list)-1]
	redirected := len(last.Redirs) > 0
	ownLine := script[n-1] == last && (n == 1 || last.Pos().Line() > script[n-2].End().Line())
	if base == RedHat { // its releases differ in their bash
		shell, base = map[bool]string{true: "bash", false: shell}[shell == "sh"], UnknownBase
	}
	busyBox := shell == "ash" || (shell == "sh" && base == Alpine)
	switch {
	case shell == "dash", shell == "sh" && base == Debian, shell == "bash" && redirected, busyBox && endsInNewline:
		return Shell
	case shell == "bash" && base == UnknownBase && !ownLine: // bash before 5.1 stays
		return SomeShells
	case shell == "sh" && base == UnknownBase && (len(list) > 1 || redirected || endsInNewline):
		return SomeShells
	default:
		return Listens
	}
}

// survey is what a script does anywhere in it that bears on signals.
type survey struct {
	execs                   int
	sources, trapped, waits bool
	functions               []string
}

func surveyOf(list []*syntax.Stmt) (s survey) {
	for _, stmt := range list {
		s.waits = s.waits || calls(stmt, "wait")
		syntax.Walk(stmt, func(node syntax.Node) bool {
			if function, ok := node.(*syntax.FuncDecl); ok && function.Name != nil {
				s.functions = append(s.functions, function.Name.Value)
			}
			switch argv := words(node); {
			case len(argv) < 2:
			case argv[0] == "exec":
				s.execs++
			case argv[0] == "trap":
				s.trapped = s.trapped || (argv[1] != "" && slices.ContainsFunc(argv[2:], stopSignal.MatchString))
			default:
				s.sources = s.sources || isSourcing(argv)
			}
			return true
		})
	}
	return s
}

func isSourcing(argv []string) bool { return slices.Contains([]string{".", "source", "eval"}, argv[0]) }

var stopSignal = regexp.MustCompile(`(?i)^((SIG)?(TERM|INT|QUIT)|EXIT|0|2|3|15)$|\$`)
