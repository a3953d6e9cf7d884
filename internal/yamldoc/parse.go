// Package yamldoc reads YAML and JSON as people save them, and keeps each
// value's line for errors.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on one input.
const (
	MaxBytes = 128 << 20
	MaxDepth = 200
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
	if start := bytes.TrimSpace(data); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		// YAML's flow style starts the same way, so it gets a try as well.
		file, err := parseJSON(name, data)
		if err != nil {
			if flow, yamlErr := parseYAML(name, data); yamlErr == nil {
				return flow, nil
			}
		}
		return file, err
	}
	return parseYAML(name, data)
}

func readText(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if len(data) > MaxBytes {
		return nil, &Error{File: name, Cause: fmt.Sprintf("larger than the limit of %d MiB", MaxBytes>>20)}
	}
	if data, _, err = transform.Bytes(encoding.BOMOverride(transform.Nop), data); err != nil {
		return nil, &Error{File: name, Cause: err.Error()}
	}
	if !utf8.Valid(data) {
		// Mostly a comment saved in a legacy code page.
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	// Joining files leaves byte order marks in the middle, and DOS leaves a ^Z.
	data = bytes.ReplaceAll(bytes.TrimRight(data, "\x1a"), []byte("\n\uFEFF"), []byte("\n"))
	if i := bytes.IndexFunc(data, func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) }); i >= 0 {
		return nil, &Error{name, 1 + bytes.Count(data[:i], []byte("\n")), fmt.Sprintf("control character %q: is this a text file?", data[i])}
	}
	return data, nil
}

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

func parseYAML(name string, data []byte) (File, error) {
	b := builder{file: name, room: len(data) + maxAliasGrowth}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return b.File, nil
		} else if err != nil {
			return File{}, syntaxError(name, data, err)
		}
		v, err := b.fromYAML(doc.Content[0], 0)
		if err != nil {
			return File{}, err
		}
		b.add(v)
	}
}

func syntaxError(name string, data []byte, err error) error {
	m := yamlError.FindStringSubmatch(err.Error())
	if m == nil {
		return &Error{File: name, Cause: err.Error()}
	}
	line, _ := strconv.Atoi(m[1])
	cause := m[2]
	if anchor, ok := strings.CutPrefix(cause, "unknown anchor '"); ok {
		before, _, _ := bytes.Cut(data, []byte("*"+strings.TrimSuffix(anchor, "' referenced")))
		line = 1 + bytes.Count(before, []byte("\n"))
	}
	if bytes.Contains(data, []byte("{{")) {
		cause += " (if this is a template, render it first)"
	}
	return &Error{name, max(1, line), cause}
}
