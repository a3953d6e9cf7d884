// Package shell reads a container's commands, and the scripts in them, without running
// anything.
//
// It touches nothing.
package shell

import (
	"path"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// longestScript bounds the parser's recursion. Nothing is known of a longer one.
const longestScript = 16 << 10

var shells = []string{"sh", "bash", "ash", "dash", "ksh", "zsh"}

// parsers are reused, since making one costs more than a short script does.
var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// launchers turn into the program that follows them, after that many words of their own.
var launchers = map[string]int{"exec": 1, "env": 1, "busybox": 1, "nohup": 1, "gosu": 2, "su-exec": 2}

// unwrap returns the program that argv comes down to, and its arguments.
func unwrap(argv []string) (name string, args []string) {
	for len(argv) > 0 {
		name = path.Base(argv[0])
		own := launchers[name]
		if strings.Contains(argv[0], "=") { // one of env's assignments
			own = 1
		}
		if own == 0 {
			return name, argv[1:]
		}
		argv = argv[min(own, len(argv)):]
	}
	return "", nil
}

// source returns the text that argv has a shell run, or "".
func source(argv []string) string {
	name, args := unwrap(argv)
	if !slices.Contains(shells, name) {
		return ""
	}
	option := slices.IndexFunc(args, isScriptOption)
	text := slices.IndexFunc(args[option+1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if option < 0 || text < 0 || len(args[option+1+text]) > longestScript {
		return ""
	}
	return args[option+1+text]
}

func isScriptOption(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
}

// script returns the statements that argv has a shell run, or nil.
func script(argv []string) []*syntax.Stmt {
	text := source(argv)
	if text == "" {
		return nil
	}
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	file, err := parser.Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	return file.Stmts
}

// sequence takes "a && b" apart, as if it were "a; b".
func sequence(list []*syntax.Stmt) (flat []*syntax.Stmt) {
	for _, stmt := range list {
		if cmd, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && cmd.Op == syntax.AndStmt && !stmt.Background {
			flat = append(flat, sequence([]*syntax.Stmt{cmd.X, cmd.Y})...)
		} else {
			flat = append(flat, stmt)
		}
	}
	return flat
}

// words returns the words of a simple command, with "$" for each expansion. It
// returns nil for anything else.
func words(node syntax.Node) (argv []string) {
	if call, ok := node.(*syntax.CallExpr); ok {
		for _, word := range call.Args {
			argv = append(argv, literal(word.Parts))
		}
	}
	return argv
}

func literal(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(literal(part.Parts))
		default:
			text.WriteByte('$')
		}
	}
	return text.String()
}

// builtins are those that a hook is likely to use.
var builtins = []string{":", "[", "echo", "exit", "false", "kill", "printf", "pwd", "read", "set", "test", "trap", "true", "umask", "wait"}

// Programs returns the files that argv is sure to need: its own, and those that
// its script runs before anything could change how they are found.
func Programs(argv []string) []string {
	programs := slices.Clone(argv[:min(1, len(argv))])
	for _, stmt := range sequence(script(argv)) {
		command := words(stmt.Cmd)
		if len(command) > 1 && command[0] == "exec" {
			command = command[1:]
		}
		if len(command) == 0 || strings.ContainsAny(command[0], `$~*\`) || len(stmt.Redirs) > 0 ||
			slices.Contains([]string{".", "alias", "cd", "command", "eval", "exec", "export", "source", "type", "ulimit", "unset"}, command[0]) {
			break
		}
		if !slices.Contains(builtins, command[0]) {
			programs = append(programs, command[0])
		}
	}
	return programs
}
