// Package yamldoc reads YAML and JSON as kubectl does, within limits, and keeps each value's
// line for errors.
//
// It touches the file that it is given, and only reads it.
package yamldoc

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"go.yaml.in/yaml/v3"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Limits on one input.
const (
	maxBytes = 512 << 20
	maxDepth = 200
	// A document is parsed at once, and its tree is 30 times as large as its text. Only a list has reason to be long.
	maxDocument, maxList = 32 << 20, 256 << 20
	// maxAliasGrowth is how many values aliases may add, on top of one for
	// each byte of input.
	maxAliasGrowth = 1 << 20
)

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
	// Source is the template that helm's "# Source:" comment names. Only [Map] sets it.
	Source string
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
func Read(name string, r io.Reader) (whole File, _ error) {
	documents, err := split(name, r)
	for _, d := range documents {
		file, err := d.parse()
		if err != nil {
			return File{}, err
		}
		whole.Documents, whole.Warnings = append(whole.Documents, file.Documents...), append(whole.Warnings, file.Warnings...)
	}
	return whole, err
}

// document is the text between two separators.
type document struct {
	name string
	data []byte
	// lines come before it, and growth is its share of maxAliasGrowth.
	lines, growth int
}

var listLike = regexp.MustCompile(`\A\s*\[|(?m)^items:|"items"\s*:`)

// split uses kubectl's own reader. It checks the limits on size before anything is parsed.
func split(name string, r io.Reader) (documents []document, _ error) {
	text, err := readText(name, r)
	if err != nil {
		return nil, err
	}
	reader := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for lines := 0; ; {
		data, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, &Error{name, lineAt(text, fullSeparator.FindIndex(text)[0]), `only a comment may follow "---" on its line`}
		case len(data) > maxList:
			return nil, &Error{name, lines + 1, fmt.Sprintf("a document is larger than the limit of %d MiB for a list", maxList>>20)}
		case len(data) > maxDocument && !listLike.Match(data[:1<<10]):
			return nil, &Error{name, lines + 1, fmt.Sprintf("a document is larger than the limit of %d MiB", maxDocument>>20)}
		}
		documents = append(documents, document{name, data, lines, int(int64(maxAliasGrowth) * int64(len(data)) / int64(len(text)))})
		lines += bytes.Count(data, newline) + 1
	}
}

var (
	fullSeparator = regexp.MustCompile(`(?m)^---[ \t]*[^\s#]`)
	jsonLike      = regexp.MustCompile(`\A\s*(\{\s*"|\[\s*\{\s*")`)
	helmSource    = regexp.MustCompile(`\A(?:---\n)?# Source: (.*)`)
)

// parse takes JSON first, as kubectl does: YAML has no stream of values, and lacks some of JSON's escapes.
func (d document) parse() (File, error) {
	if !jsonLike.Match(d.data) {
		return parseYAML(d)
	}
	file, err := parseJSON(d)
	if err != nil && len(d.data) <= maxDocument {
		if flow, notYAML := parseYAML(d); notYAML == nil {
			return flow, nil
		}
	}
	return file, err
}

func parseYAML(d document) (File, error) {
	b := builder{file: d.name, lines: d.lines, room: len(d.data) + d.growth}
	if source := helmSource.FindSubmatch(d.data); source != nil {
		b.Source = string(bytes.TrimSpace(source[1]))
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(d.data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return b.File, nil
		} else if err != nil {
			return File{}, syntaxError(d, err)
		}
		v, err := b.fromYAML(doc.Content[0], 0)
		if err != nil {
			return File{}, err
		}
		b.add(v)
	}
}
