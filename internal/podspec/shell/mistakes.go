package shell

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file finds the commands that cannot do what their author meant.

var (
	// unsplit matches a program with its arguments. A path with a space in a directory's name goes on with a slash.
	unsplit     = regexp.MustCompile(`^[\w./-]+ `)
	spacedPath  = regexp.MustCompile(`^/\S+( [^\s/-][^\s/]*)+/`)
	commandLike = regexp.MustCompile(`[ \n;&|]`)
	// posixShells parse as the library does.
	posixShells = []string{"sh", "bash", "ash", "dash"}
	operators   = []string{"&&", "||", ";", "|", "&"}
	// takeOperands fail without one.
	takeOperands = []string{"sleep", "kill", "pkill", "killall", "touch", "rm", "curl", "wget"}
)

// Mistake says why argv fails before it has done anything, or is empty.
func Mistake(argv []string) string {
	if len(argv) == 0 {
		return ""
	} else if isUnsplit(argv[0]) {
		return fmt.Sprintf("no shell splits its command, so %.60q is taken for one program's name", argv[0])
	}
	switch name, args := unwrap(argv); {
	case name == "sleep" && len(args) == 0:
		return "sleep is given no time"
	case name == "sleep" && slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(operators, arg) || strings.ContainsAny(arg, ";&") }):
		return "no shell runs its command, so sleep takes all that follows for a time"
	case !slices.Contains(posixShells, name) || len(args) == 0:
		return ""
	default:
		return mistakeOfShell(name, args, source(argv))
	}
}

func isUnsplit(word string) bool { return unsplit.MatchString(word) && !spacedPath.MatchString(word) }

func mistakeOfShell(name string, args []string, text string) string {
	first := args[max(0, slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") }))]
	switch {
	case strings.HasPrefix(args[0], "-") && strings.Contains(args[0], " "):
		return fmt.Sprintf("%s takes %.60q for options, as the script is in the same argument", name, args[0])
	case args[len(args)-1] == "-c" && len(args) == 1:
		return name + " -c is given no script"
	case !slices.ContainsFunc(args, isScriptOption) && ((commandLike.MatchString(first) && !spacedPath.MatchString(first)) || slices.Contains(takeOperands, path.Base(first))):
		return fmt.Sprintf("%s has no -c, so it looks for a script in a file named %.60q", name, first)
	case slices.Contains(takeOperands, path.Base(text)) && args[len(args)-1] != text:
		return fmt.Sprintf("%s -c runs only the next argument, so %s gets none of the others", name, text)
	}
	if !mayBeWrong.MatchString(text) {
		return ""
	} else if list := script([]string{name, "-c", text}); len(list) == 1 && len(words(list[0].Cmd)) == 1 && isUnsplit(words(list[0].Cmd)[0]) {
		return fmt.Sprintf("its script is in quotes, so %s takes it for one program's name", name)
	}
	if why, atOnce := SyntaxError([]string{name, "-c", text}); atOnce {
		return why
	}
	return ""
}

// mayBeWrong spares a plain command the parser: one without quotes, operators or a keyword.
var mayBeWrong = regexp.MustCompile(`[^\w ./=:,-]|^ *(if|then|fi|for|while|until|do|done|case|esac)\b`)

// surelyFatal matches the parser's errors that every shell shares. It is stricter than they are about some
// expansions, and about what a shell parses only when it gets there.
var surelyFatal = regexp.MustCompile(`can only immediately follow|must be followed by|must end with|must follow|without closing quote .["'].$|reached EOF without matching|can only be used|must be separated|can only contain words`)

// SyntaxError says why a shell refuses argv's script, or is empty. A shell runs the lines before the error, so it is not always at once.
func SyntaxError(argv []string) (why string, atOnce bool) {
	text := source(argv)
	if name, _ := unwrap(argv); !mayBeWrong.MatchString(text) || !slices.Contains(posixShells, name) || strings.Contains(text, "((") || strings.Contains(text, "`") || strings.Contains(text, "{{") {
		return "", false
	}
	var firstEnd, lastEnd uint
	for stmt, err := range syntax.NewParser().StmtsSeq(strings.NewReader(text)) {
		if wrong, ok := errors.AsType[syntax.ParseError](err); ok && surelyFatal.MatchString(wrong.Text) {
			return fmt.Sprintf("line %d of its script has a syntax error: %s", wrong.Pos.Line(), wrong.Text), firstEnd == 0 || firstEnd >= wrong.Pos.Line()
		} else if err != nil {
			break
		}
		if firstEnd == lastEnd && (firstEnd == 0 || stmt.Pos().Line() == firstEnd) { // it is on the first line that is run
			firstEnd = stmt.End().Line()
		}
		lastEnd = stmt.End().Line()
	}
	return "", false
}

var (
	// reference is one in Kubernetes' syntax, and variable one in a shell's.
	reference = regexp.MustCompile(`\$\(([A-Za-z_]\w*)\)`)
	variable  = regexp.MustCompile(`\$[A-Z_][A-Z0-9_]+\b|\$\{[A-Z_][A-Z0-9_]+\}`)
	// interpreter matches the programs that may give a dollar sign a meaning.
	interpreter = regexp.MustCompile(`(?i)(^|[/\\])((ba|a|da|k|z|fi|s)?sh|su|runuser|pwsh|powershell|cmd|perl|python[\d.]*|ruby|node|php|g?awk|sed|jq|mongo(sh)?|psql|execlineb|envsubst|eval)(\.exe)?$`)
)

// Unexpanded returns a variable in argv that nothing would replace with its value, or is empty. A
// shell takes $(NAME) for a command, which is a mistake if isSet says that NAME is a variable.
func Unexpanded(argv []string, isSet func(name string) bool) (text string, inShell bool) {
	if source := source(argv); source != "" {
		for _, match := range reference.FindAllStringSubmatch(source, -1) {
			if isSet(match[1]) && match[1] == strings.ToUpper(match[1]) {
				return match[0], true
			}
		}
		return "", false
	} else if slices.ContainsFunc(argv, interpreter.MatchString) {
		return "", false
	}
	all := strings.Join(argv, " ")
	return cmp.Or(reference.FindString(all), variable.FindString(all)), false
}
