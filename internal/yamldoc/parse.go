// Package yamldoc reads YAML and JSON as people save them, and keeps each value's line
// for errors.
//
// It touches the file that it is given, and only reads it.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one input.
const (
	maxBytes = 512 << 20
	maxDepth = 200
	// maxDocument bounds what is parsed at once: a document, or a list's item.
	maxDocument = 32 << 20
	// maxAliasGrowth is how many values aliases may add, on top of one for
	// each byte of input.
	maxAliasGrowth = 1 << 20
)

// Unrendered is the cause of an error in a template.
const Unrendered = `an unrendered template: render it first, as with "helm template"`

// InTemplate reports whether err, or an error that was joined into it, has the
// cause [Unrendered].
func InTemplate(err error) bool { return err != nil && strings.Contains(err.Error(), Unrendered) }

// Error is a problem at a place in a file.
type Error struct {
	File  string
	Line  int
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Cause
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

// File is a parsed input.
type File struct {
	// Documents has no empty ones.
	Documents []*Value
	// Warnings are about keys that were given twice.
	Warnings []error
	// Sources has the template that helm's "# Source:" comment names for a document.
	Sources map[*Value]string
}

// ReadFile parses the file at path.
func ReadFile(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	return Read(path, f)
}

// Read parses a stream of YAML documents or JSON values, in UTF-8 or, with a
// byte order mark, UTF-16.
func Read(name string, r io.Reader) (File, error) {
	data, err := readText(name, r)
	if err != nil {
		return File{}, err
	}
	return whole(name, data).parse()
}

// piece is a part of an input that can be parsed by itself.
type piece struct {
	name string
	data []byte
	json bool
	// lines come before it, and growth is its share of maxAliasGrowth.
	lines, growth int
	// list, if set, is the kind of a list, and data some of its items.
	list string
}

func whole(name string, data []byte) piece {
	return piece{name: name, data: data, json: looksLikeJSON(data), growth: maxAliasGrowth}
}

func looksLikeJSON(data []byte) bool {
	start := bytes.TrimLeft(data, " \t\r\n")
	return len(start) > 0 && (start[0] == '{' || start[0] == '[') && !bytes.HasPrefix(start, []byte("{{"))
}

// checkSize names the first line of a document that is too large.
func (p piece) checkSize() error {
	if len(p.data) <= maxDocument {
		return nil
	}
	first, cause := p.lines+1, fmt.Sprintf("a document is larger than the limit of %d MiB", maxDocument>>20)
	for line := range bytes.Lines(p.data) {
		if text := bytes.Trim(line, "-, \t\r\n"); len(text) > 0 {
			break
		}
		first++
	}
	if bytes.Contains(p.data, []byte("\nitems:")) && !bytes.Contains(p.data, []byte("\nkind:")) && !bytes.HasPrefix(p.data, []byte("kind:")) {
		cause += `; it has items but no "kind: List", so is it cut off?`
	}
	return &Error{p.name, first, cause}
}

func (p piece) parse() (file File, err error) {
	if err := p.checkSize(); err != nil {
		return File{}, err
	}
	if p.json && p.list != "" {
		comma := bytes.IndexByte(p.data, ',')
		if comma < 0 || len(bytes.TrimSpace(p.data[:comma])) > 0 {
			comma = -1
		}
		p.data = slices.Concat([]byte("["), p.data[:max(0, comma)], p.data[comma+1:], []byte("]"))
	}
	if !p.json {
		file, err = parseYAML(p)
	} else if file, err = parseJSON(p); err != nil {
		// YAML's flow style starts the same way, so it gets a try as well.
		if flow, yamlErr := parseYAML(p); yamlErr == nil {
			file, err = flow, nil
		}
	}
	if err == nil && p.list != "" {
		items := file.Documents[0]
		items.Key = "items"
		file.Documents[0] = &Value{File: p.name, Line: items.Line, Kind: Mapping, Children: []*Value{{Key: "kind", Text: p.list}, items}}
	}
	return file, err
}

func parseYAML(p piece) (File, error) {
	b := builder{file: p.name, lines: p.lines, room: len(p.data) + p.growth}
	decoder := yaml.NewDecoder(bytes.NewReader(p.data))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			b.Sources = sourcesOf(p, b.Documents)
			return b.File, nil
		} else if err != nil {
			return File{}, syntaxError(p, err)
		}
		v, err := b.fromYAML(doc.Content[0], 0)
		if err != nil {
			return File{}, err
		}
		b.add(v)
	}
}

const sourceComment = "# Source: "

func sourcesOf(p piece, documents []*Value) map[*Value]string {
	if !bytes.Contains(p.data, []byte(sourceComment)) {
		return nil
	}
	sources, number, source := map[*Value]string{}, p.lines, ""
	for line := range bytes.Lines(p.data) {
		if path, ok := bytes.CutPrefix(line, []byte(sourceComment)); ok {
			source = string(bytes.TrimSpace(path))
		} else if startsWith(line, "---") {
			source = ""
		}
		if number++; len(documents) > 0 && documents[0].Line <= number {
			sources[documents[0]], documents = source, documents[1:]
		}
	}
	return sources
}

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	tabIndent = regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`)
	slashes   = regexp.MustCompile(`(?m)^[ \t]*//`)
	// templating is an action that is no YAML: one outside quotes and comments, in the
	// syntax of Go, Jinja, ERB or a shell.
	templating = regexp.MustCompile(`(?m)^[^"'#\n]*(?:\{\{|\{%|<%)|^[ -]*\$[{(A-Z]`)
	// placeholder is a value that a tool such as envsubst or sed has yet to replace.
	placeholder = regexp.MustCompile(`\{\{|<%|^\$[{(\w]|^__\w+__$|^%\w+%$|^@\w+@$`)
)

// syntaxError looks for the usual causes itself, as the parser often stumbles
// only lines later, or blames the start of the block.
func syntaxError(p piece, err error) error {
	m := yamlError.FindStringSubmatch(err.Error())
	if m == nil {
		return &Error{File: p.name, Cause: err.Error()}
	}
	line, _ := strconv.Atoi(m[1])
	cause := m[2]
	lineAt := func(offset int) int { return 1 + bytes.Count(p.data[:offset], newline) }
	near := func(pattern *regexp.Regexp) int { // the parser has accepted any earlier match
		for number, text := range StructureLines(p.data) {
			if number >= line-1 && pattern.Match(text) {
				return number
			}
		}
		return 0
	}
	anchor, unknownAnchor := strings.CutPrefix(cause, "unknown anchor '")
	switch tab, action := near(tabIndent), near(templating); {
	case unknownAnchor:
		line = lineAt(max(0, bytes.Index(p.data, []byte("*"+strings.TrimSuffix(anchor, "' referenced")))))
	case tab > 0 && (strings.Contains(cause, "tab") || strings.Contains(cause, "cannot start any token")):
		line, cause = tab, "indented with a tab, where YAML takes only spaces"
	case action > 0 && action <= line+1:
		line, cause = action, Unrendered
	case near(slashes) > 0 && near(slashes) <= line:
		line, cause = near(slashes), `a comment begins with "#" in YAML, and JSON has none`
	case bytes.Contains(p.data, []byte("{{")):
		cause += " (if this is a template, render it first)"
	}
	return &Error{p.name, p.lines + max(1, line), cause}
}
