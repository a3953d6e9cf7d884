package shell

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/winddown-dev/winddown/ordering"
)

// longestSleep is where a sleep counts as endless.
const longestSleep = 50 * 365 * 24 * time.Hour

// instant commands take no time worth counting.
var instant = []string{":", "true", "echo", "printf", "kill", "pkill", "killall", "touch", "rm", "set", "date"}

// Length reads how long argv runs off the sleeps in it. Unless it is certain,
// that is only the least.
func Length(argv []string) (least time.Duration, certain bool) {
	switch name, args := unwrap(argv); {
	case name == "sleep":
		return sleepLength(args)
	case slices.Contains(instant, name):
		return 0, true
	}
	list := sequence(script(argv))
	certain = len(list) > 0
	for _, stmt := range list {
		if mayLeave(stmt) {
			return least, false
		}
		d, known := statementLength(stmt)
		least, certain = least+min(d, ordering.Never-least), certain && known
	}
	return least, certain
}

// mayLeave reports whether stmt is a test or holds an exit, so that what follows
// it need not run.
func mayLeave(stmt *syntax.Stmt) bool {
	_, isTest := stmt.Cmd.(*syntax.TestClause)
	name, _ := unwrap(words(stmt.Cmd))
	return isTest || stmt.Negated || slices.Contains([]string{"[", "test", "grep", "pgrep", "pidof"}, name) || calls(stmt, "exit")
}

// statementLength makes a guess of loops, branches, pipes and variables.
func statementLength(stmt *syntax.Stmt) (least time.Duration, certain bool) {
	if stmt.Background {
		return 0, false
	}
	if cmd, ok := stmt.Cmd.(*syntax.BinaryCmd); ok {
		least, _ = statementLength(cmd.X)
		return least, false
	}
	return Length(words(stmt.Cmd))
}

func sleepLength(args []string) (time.Duration, bool) {
	units := map[string]float64{"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
	var seconds float64
	for _, arg := range args {
		number := strings.TrimRight(arg, "smhd")
		n, err := strconv.ParseFloat(number, 64)
		unit, ok := units[arg[len(number):]]
		if err != nil || !ok || !(n >= 0) {
			return 0, false
		}
		seconds += n * unit
	}
	if seconds > longestSleep.Seconds() {
		return ordering.Never, true
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond), len(args) > 0
}

// Outlasts reports whether argv is sure to run for longer than d.
func Outlasts(argv []string, d time.Duration) bool {
	if least, _ := Length(argv); least > d || idles(unwrap(argv)) {
		return true
	}
	return slices.ContainsFunc(sequence(script(argv)), func(stmt *syntax.Stmt) bool {
		return !stmt.Background && (idles(unwrap(withInput(stmt))) || loopsForever(stmt))
	})
}

// withInput returns the words of stmt, and one more if it reads a file or a here-document, which cat then comes to the end of.
func withInput(stmt *syntax.Stmt) []string {
	if slices.ContainsFunc(stmt.Redirs, func(r *syntax.Redirect) bool { return strings.HasPrefix(r.Op.String(), "<") }) {
		return append(words(stmt.Cmd), "<")
	}
	return words(stmt.Cmd)
}

// idles reports whether a program waits for input without end.
func idles(name string, args []string) bool {
	return (name == "cat" && len(args) == 0) || (name == "tail" && slices.ContainsFunc(args, follows.MatchString))
}

var follows = regexp.MustCompile(`^-\w*[fF]|^--follow`)

func loopsForever(stmt *syntax.Stmt) bool {
	loop, ok := stmt.Cmd.(*syntax.WhileClause)
	if !ok || loop.Until || len(loop.Cond) != 1 || !slices.Contains([]string{"true", ":", "[ 1 ]", "[ true ]"}, strings.Join(words(loop.Cond[0].Cmd), " ")) {
		return false
	}
	return !calls(stmt, "break", "exit")
}

// calls reports whether one of names is run anywhere in node.
func calls(node syntax.Node, names ...string) (found bool) {
	syntax.Walk(node, func(node syntax.Node) bool {
		name, _ := unwrap(words(node))
		found = found || slices.Contains(names, name)
		return !found
	})
	return found
}

// OnlyIdles reports whether argv comes to do nothing but wait, whatever it has set up before.
func OnlyIdles(argv []string) bool {
	list := sequence(script(argv))
	if name, args := unwrap(argv); len(list) == 0 {
		return name == "sleep" || idles(name, args)
	} else if slices.ContainsFunc(list, func(stmt *syntax.Stmt) bool { return stmt.Background && !OnlyIdles(words(stmt.Cmd)) }) {
		return false
	}
	last := list[len(list)-1]
	if loop, ok := last.Cmd.(*syntax.WhileClause); ok {
		return !slices.ContainsFunc(sequence(loop.Do), func(stmt *syntax.Stmt) bool {
			name, _ := unwrap(words(stmt.Cmd))
			return name != "sleep" && !slices.Contains(instant, name)
		})
	}
	return OnlyIdles(withInput(last))
}

// OnlySleeps reports whether argv does nothing to its container but let time pass.
func OnlySleeps(argv []string) bool {
	name, _ := unwrap(argv)
	list := sequence(script(argv))
	return name == "sleep" || name == "true" || len(list) > 0 && !slices.ContainsFunc(list, func(stmt *syntax.Stmt) bool {
		return !OnlySleeps(words(stmt.Cmd))
	})
}
