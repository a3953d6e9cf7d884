package yamldoc

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var tooDeep = fmt.Sprintf("nested deeper than the limit of %d levels", maxDepth)

// builder turns a parser's output into Values, within the limits.
type builder struct {
	File
	file  string
	lines int // before the parser's first
	room  int // values that may yet be made
}

func (b *builder) add(document *Value) {
	if !document.IsNull() {
		b.Documents = append(b.Documents, document)
	}
}

func (b *builder) newValue(line, depth int) (*Value, error) {
	v := &Value{File: b.file, Line: b.lines + line}
	if depth > maxDepth {
		return nil, v.Errorf("%s", tooDeep)
	}
	if b.room--; b.room < 0 {
		return nil, v.Errorf("aliases expand to too many values")
	}
	return v, nil
}

// dedupe lets the last of two equal keys win, as kubectl does. Two kinds,
// though, are two objects, and one of them would be lost.
func (b *builder) dedupe(v *Value) error {
	if len(v.Children) <= 8 && !hasTwins(v.Children) { // nearly always, and much quicker than a map
		return nil
	}
	last := make(map[string]*Value, len(v.Children))
	for _, child := range v.Children {
		if last[child.Key] != nil {
			if child.Key == "kind" {
				return child.Errorf(`"kind" is given twice: is a "---" missing between two objects?`)
			}
			b.Warnings = append(b.Warnings, child.Errorf("%q is given twice, and the last one counts", child.Key))
		}
		last[child.Key] = child
	}
	v.Children = slices.DeleteFunc(v.Children, func(child *Value) bool { return last[child.Key] != child })
	return nil
}

func hasTwins(values []*Value) bool {
	for i, v := range values {
		if slices.ContainsFunc(values[:i], func(other *Value) bool { return other.Key == v.Key }) {
			return true
		}
	}
	return false
}

func (b *builder) fromYAML(n *yaml.Node, depth int) (*Value, error) {
	v, err := b.newValue(n.Line, depth)
	if err != nil {
		return nil, err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return b.fromYAML(n.Alias, depth+1)
	case yaml.MappingNode:
		v.Kind = Mapping
		return v, b.fillMapping(v, n, depth)
	case yaml.SequenceNode:
		v.Kind = Sequence
		for _, item := range n.Content {
			child, err := b.fromYAML(item, depth+1)
			if err != nil {
				return nil, err
			}
			v.Children = append(v.Children, child)
		}
	default:
		b.room -= len(n.Value) / 64 // a long text costs more each time it is aliased
		v.Text, v.literal = n.Value, literal(n)
	}
	return v, nil
}

func (b *builder) fillMapping(v *Value, n *yaml.Node, depth int) error {
	var merged []*Value
	v.Children = make([]*Value, 0, len(n.Content)/2)
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Kind == yaml.MappingNode || pair[0].Kind == yaml.SequenceNode {
			return v.Errorf("a key is not text, as in %s", Unrendered)
		} else if strings.HasPrefix(pair[0].Value, "\u00A0") && pair[0].Style == 0 {
			return &Error{b.file, b.lines + pair[0].Line, noBreak}
		}
		child, err := b.fromYAML(pair[1], depth+1)
		switch {
		case err != nil:
			return err
		case pair[0].Tag != "!!merge":
			child.Key, child.Line = pair[0].Value, b.lines+pair[0].Line
			v.Children = append(v.Children, child)
		case child.Kind == Sequence:
			merged = append(merged, child.Children...)
		default:
			merged = append(merged, child)
		}
	}
	if err := b.dedupe(v); err != nil || len(merged) == 0 {
		return err
	}
	has := map[string]bool{}
	for _, child := range v.Children {
		has[child.Key] = true
	}
	for _, source := range merged {
		for _, child := range source.Children {
			if !has[child.Key] {
				has[child.Key] = true
				v.Children = append(v.Children, child)
			}
		}
	}
	return nil
}

// oldBooleans are those of YAML 1.1, which kubectl reads.
var oldBooleans = map[string]string{
	"yes": "true", "Yes": "true", "YES": "true", "on": "true", "On": "true", "ON": "true",
	"no": "false", "No": "false", "NO": "false", "off": "false", "Off": "false", "OFF": "false",
}

// literal is the JSON of a scalar that is not text.
func literal(n *yaml.Node) string {
	if n.ShortTag() == "!!str" {
		if n.Style != 0 {
			return ""
		}
		return oldBooleans[n.Value]
	}
	var (
		truth  bool
		whole  int64
		number float64
	)
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return "null"
	case tag == "!!bool" && n.Decode(&truth) == nil:
		return strconv.FormatBool(truth)
	case tag == "!!int" && n.Decode(&whole) == nil:
		return strconv.FormatInt(whole, 10)
	case tag == "!!float" && n.Decode(&number) == nil:
		text, _ := json.Marshal(number) // infinity fails, and stays text
		return string(text)
	default:
		return ""
	}
}
