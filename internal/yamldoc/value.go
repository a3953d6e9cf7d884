package yamldoc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	kjson "sigs.k8s.io/json"
)

// Kind is the shape of a Value.
type Kind uint8

// The kinds.
const (
	Scalar Kind = iota
	Sequence
	Mapping
)

// Value is a node of a document, with aliases and merges resolved.
type Value struct {
	File string
	Line int
	Kind Kind
	// Key is its key in the mapping that holds it.
	Key string
	// Text is a scalar as it was written.
	Text     string
	Children []*Value

	literal string // the JSON of a scalar that is not text
}

// Errorf returns an error at v's line.
func (v *Value) Errorf(format string, args ...any) error {
	return &Error{v.File, v.Line, fmt.Sprintf(format, args...)}
}

// IsNull reports whether v is missing or null.
func (v *Value) IsNull() bool { return v == nil || v.literal == "null" }

// Get follows a path of keys and indexes, and returns nil if it leads nowhere.
func (v *Value) Get(path ...string) *Value {
	if v == nil || len(path) == 0 {
		return v
	}
	step, rest := path[0], path[1:]
	if v.Kind == Sequence {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(v.Children) {
			return v.Children[i].Get(rest...)
		}
	}
	for _, child := range v.Children {
		if child.Key == step {
			return child.Get(rest...)
		}
	}
	return nil
}

// Each returns the children of v, which may be missing.
func (v *Value) Each() []*Value {
	if v == nil {
		return nil
	}
	return v.Children
}

// String is the text of a scalar, and empty for anything else.
func (v *Value) String() string {
	if v.IsNull() {
		return ""
	}
	return v.Text
}

// Unknown is a field that the type it was decoded into does not have.
type Unknown struct {
	*Value
	// Path is as in "spec.containers[0].prestop".
	Path string
}

// Decode reads v as the API server reads JSON. It returns the fields that T does
// not have, for the caller to warn of or refuse.
func Decode[T any](v *Value) (result T, unknown []Unknown, err error) {
	if v.IsNull() {
		return result, nil, nil
	}
	strict, err := kjson.UnmarshalStrict(v.appendJSON(make([]byte, 0, 1024)), &result, kjson.DisallowUnknownFields)
	if err != nil {
		return result, nil, blame(v, v.Key, err, func(data string) error {
			return kjson.UnmarshalCaseSensitivePreserveInts([]byte(data), new(T))
		})
	}
	for _, e := range strict {
		if field, ok := e.(kjson.FieldError); ok { //nolint:errorlint // the library does not wrap these
			steps := strings.FieldsFunc(field.FieldPath(), func(r rune) bool { return strings.ContainsRune(".[]", r) })
			unknown = append(unknown, Unknown{cmp.Or(v.Get(steps...), v), field.FieldPath()})
		}
	}
	return result, unknown, nil
}

var typeError = regexp.MustCompile(`^json: cannot unmarshal (\w+).* of type (\S+)$`)

// blame finds the value that err is about. The decoder does not say, so this
// tries v's children one at a time. try decodes a document in which data
// stands in for v.
func blame(v *Value, path string, err error, try func(data string) error) error {
	if v.Kind != Scalar && try(string((&Value{Kind: v.Kind}).appendJSON(nil))) == nil {
		for i, child := range v.Children {
			before, after, step := "[", "]", fmt.Sprintf("[%d]", i)
			if v.Kind == Mapping {
				before, after, step = "{"+string(appendQuoted(nil, child.Key))+":", "}", "."+child.Key
			}
			tryChild := func(data string) error { return try(before + data + after) }
			if err := tryChild(string(child.appendJSON(nil))); err != nil {
				return blame(child, path+step, err, tryChild)
			}
		}
	}
	cause := err.Error()
	if m := typeError.FindStringSubmatch(cause); m != nil {
		cause = fmt.Sprintf("want %s, found %s", typeName(m[2]), m[1])
	}
	if v.Kind == Scalar && !strings.Contains(path+".", ".env.") && !strings.Contains(path, ".env[") { // that may be a secret, and this reach a log
		cause += fmt.Sprintf(" (%.40q)", v.Text)
	}
	if placeholder.MatchString(v.Text) {
		cause += ", as in " + Unrendered
	}
	return v.Errorf("%s: %s", strings.TrimPrefix(path, "."), cause)
}

func typeName(goType string) string {
	switch {
	case strings.HasPrefix(goType, "int"):
		return "a whole number"
	case strings.HasPrefix(goType, "[]"):
		return "a list"
	case strings.HasPrefix(goType, "map["):
		return "a mapping"
	default:
		return "a " + strings.TrimPrefix(goType, "v1.")
	}
}

func (v *Value) appendJSON(out []byte) []byte {
	if v.Kind == Scalar {
		if v.literal != "" {
			return append(out, v.literal...)
		}
		return appendQuoted(out, v.Text)
	}
	brackets := "[]"
	if v.Kind == Mapping {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range v.Children {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind == Mapping {
			out = append(appendQuoted(out, child.Key), ':')
		}
		out = child.appendJSON(out)
	}
	return append(out, brackets[1])
}

func appendQuoted(out []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(out, quoted...)
}
