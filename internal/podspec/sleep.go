package podspec

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/winddown-dev/winddown/ordering"
)

// longestScript bounds the parser's recursion. A longer script has an assumed length.
const longestScript = 16 << 10

var (
	shells = []string{"sh", "bash", "ash", "dash", "ksh", "zsh"}
	// instant commands take no time worth counting.
	instant = []string{":", "true", "echo", "printf", "kill", "pkill", "killall", "touch", "rm", "set", "date"}
)

// commandLength reads the length of an exec hook off the sleeps in it.
func commandLength(argv []string) Estimate {
	if len(argv) == 0 {
		return assumed(0)
	}
	switch name, args := path.Base(argv[0]), argv[1:]; {
	case name == "exec" || name == "env" || name == "busybox":
		return commandLength(args)
	case name == "sleep":
		return sleepLength(args)
	case slices.Contains(instant, name):
		return known(0)
	case slices.Contains(shells, name):
		for i, arg := range args {
			if !strings.HasPrefix(arg, "--") && strings.HasPrefix(arg, "-") && strings.Contains(arg, "c") && i+1 < len(args) {
				return scriptLength(args[i+1])
			}
		}
	}
	return assumed(0)
}

func sleepLength(args []string) Estimate {
	if len(args) == 0 {
		return assumed(0)
	}
	units := map[string]float64{"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
	var seconds float64
	for _, arg := range args {
		number := strings.TrimRight(arg, "smhd")
		n, err := strconv.ParseFloat(number, 64)
		unit, ok := units[arg[len(number):]]
		if err != nil || !ok || !(n >= 0) {
			return assumed(0)
		}
		seconds += n * unit
	}
	if seconds > longestGrace.Seconds() {
		return known(ordering.Never)
	}
	return known(time.Duration(seconds * float64(time.Second)).Round(time.Millisecond))
}

func scriptLength(script string) Estimate {
	if len(script) > longestScript {
		return assumed(0)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return assumed(0)
	}
	return listLength(file.Stmts...)
}

// listLength adds up commands that run one after another. Loops, branches,
// pipes and variables make the sum a guess.
func listLength(list ...*syntax.Stmt) Estimate {
	var sum time.Duration
	certain := true
	for _, stmt := range list {
		e := statementLength(stmt)
		sum += min(e.AtLeast, ordering.Never-sum)
		certain = certain && !e.Assumed
	}
	if !certain {
		return assumed(sum)
	}
	return known(sum)
}

func statementLength(stmt *syntax.Stmt) Estimate {
	if stmt.Background {
		return assumed(0)
	}
	switch cmd := stmt.Cmd.(type) {
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.AndStmt {
			return listLength(cmd.X, cmd.Y)
		}
		return assumed(statementLength(cmd.X).AtLeast)
	case *syntax.CallExpr:
		argv := make([]string, len(cmd.Args))
		for i, word := range cmd.Args {
			argv[i] = word.Lit()
		}
		return commandLength(argv)
	default:
		return assumed(0)
	}
}
