package yamldoc

import (
	"bytes"
	"iter"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Unrendered is the cause of an error in a template.
const Unrendered = `an unrendered template: render it first, as with "helm template"`

// InTemplate reports whether err, or an error that was joined into it, has the
// cause [Unrendered].
func InTemplate(err error) bool { return err != nil && strings.Contains(err.Error(), Unrendered) }

const noBreak = "it has a no-break space, as from a web page, where YAML needs a plain one"

// usualCauses are looked for around a syntax error, as the parser often stumbles only lines
// later, or blames the start of the block.
var usualCauses = []struct {
	line *regexp.Regexp
	// ahead is how many lines after the parser's it may be.
	ahead int
	cause string
}{
	{regexp.MustCompile("^```"), math.MaxInt32, "a Markdown fence is no YAML: remove it"},
	{regexp.MustCompile(`^[ -]*([\w./-]+:)?\x{A0}`), 1, noBreak},
	{regexp.MustCompile(`^[ -]*\t[ \t]*[^\s#]`), 1, "indented with a tab, where YAML takes only spaces"},
	// An action outside quotes and comments, in the syntax of Go, Jinja, ERB or a shell.
	{regexp.MustCompile(`^[^"'#\n]*(?:\{\{|\{%|<%)|^[ -]*\$[{(A-Z]`), 1, Unrendered},
	{regexp.MustCompile(`^[ \t]*//`), 0, `a comment begins with "#" in YAML, and JSON has none`},
	{regexp.MustCompile(`^%`), math.MaxInt32, "kubectl reads no YAML directive: remove it"},
}

var (
	yamlError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// placeholder is a value that a tool such as envsubst or sed has yet to replace.
	placeholder = regexp.MustCompile(`\{\{|<%|^\$[{(\w]|^__\w+__$|^%\w+%$|^@\w+@$`)
)

func syntaxError(d document, err error) error {
	m := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1])
	cause := m[2]
	if anchor, ok := strings.CutPrefix(cause, "unknown anchor '"); ok {
		return &Error{d.name, d.lines + lineAt(d.data, max(0, bytes.Index(d.data, []byte("*"+strings.TrimSuffix(anchor, "' referenced"))))), cause}
	}
	for number, text := range StructureLines(d.data) {
		for _, usual := range usualCauses {
			if number >= line-1 && (number <= line+usual.ahead || strings.Contains(cause, "tab character")) && usual.line.Match(text) {
				return &Error{d.name, d.lines + number, usual.cause}
			}
		}
	}
	if strings.HasPrefix(cause, "exceeded max depth") { // the library's own limit is higher
		cause = tooDeep
	} else if bytes.Contains(d.data, []byte("{{")) {
		cause += " (if this is a template, render it first)"
	}
	return &Error{d.name, d.lines + max(1, min(line, bytes.Count(d.data, newline))), cause}
}

// blockText is the line before a text of several lines.
var blockText = regexp.MustCompile(`[:-] +[|>][\d+-]*\s*$`)

// StructureLines numbers the lines of data from 1, and leaves out those inside a text of
// several lines, which may hold anything: a script, or another program's template. It goes
// by indentation alone, so data need not be valid YAML.
func StructureLines(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		number, textIndent := 0, math.MaxInt
		for line := range bytes.Lines(data) {
			number++
			indent := len(line) - len(bytes.TrimLeft(line, " "))
			if indent >= textIndent || len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			if textIndent = math.MaxInt; bytes.ContainsAny(line, "|>") && blockText.Match(line) {
				textIndent = indent + 1
			}
			if !yield(number, line) {
				return
			}
		}
	}
}
