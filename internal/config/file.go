package config

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

const (
	maxWaves       = 64
	defaultReserve = 10 * time.Second
)

// Load applies the file at path to the settings that no flag has set. Its keys
// are the flags' names, as they are or in camelCase, and "waves". It goes on
// after a bad key, and returns the first error.
func (s *Settings) Load(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.read(path, f)
}

func (s *Settings) read(path string, r io.Reader) (first error) {
	var text bytes.Buffer
	file, err := yamldoc.Read(path, io.TeeReader(r, &text))
	s.text = text.Bytes()
	switch {
	case err != nil || len(file.Documents) == 0:
		return err
	case len(file.Warnings) > 0:
		return file.Warnings[0]
	case len(file.Documents) > 1:
		return file.Documents[1].Errorf("want one document")
	case file.Documents[0].Kind != yamldoc.Mapping:
		return file.Documents[0].Errorf("want a mapping of settings")
	}
	byKey := map[string]*pflag.Flag{}
	s.flags.VisitAll(func(f *pflag.Flag) { byKey[fold(f.Name)] = f })
	for _, v := range file.Documents[0].Children {
		switch flag := byKey[fold(v.Key)]; {
		case v.Key == "waves":
			err = s.loadWaves(v)
		case flag == nil:
			err = v.Errorf("%s: no such setting", v.Key)
		case flag.Changed:
			// The file is checked all the same: the flag may be gone next time.
			err = set(v, v.Key, New().flags.Lookup(flag.Name).Value)
		default:
			err = set(v, v.Key, flag.Value)
		}
		first = cmp.Or(first, err)
	}
	return first
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }

func set(v *yamldoc.Value, field string, to pflag.Value) error {
	if v.IsNull() {
		return nil
	}
	if v.Kind != yamldoc.Scalar {
		return v.Errorf("%s: want a single value", field)
	}
	text := v.Text
	if to.Type() == "bool" {
		truth, _, err := yamldoc.Decode[bool](v)
		if err != nil {
			return err
		}
		text = fmt.Sprint(truth)
	}
	if err := to.Set(text); err != nil {
		return v.Errorf("%s: %v, found %q", field, err, v.Text)
	}
	return nil
}

func (s *Settings) loadWaves(list *yamldoc.Value) error {
	if list.IsNull() {
		return nil
	}
	if list.Kind != yamldoc.Sequence || len(list.Children) > maxWaves {
		return list.Errorf("waves: want a list of at most %d waves", maxWaves)
	}
	s.Policy.Waves = nil
	for i, v := range list.Children {
		field := fmt.Sprintf("waves[%d]", i)
		w, err := readWave(v, field)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(s.Policy.Waves, func(other graph.Wave) bool { return other.Name == w.Name }) {
			return v.Errorf("%s.name: %q is used twice", field, w.Name)
		}
		s.Policy.Waves = append(s.Policy.Waves, w)
	}
	if class, ok := s.Policy.Uncovered(); ok {
		return list.Errorf("waves: none takes all of the class %q: add it to one, or add a wave with only a name", class)
	}
	return nil
}

func readWave(v *yamldoc.Value, field string) (w graph.Wave, err error) {
	if v.Get("name").String() == "" {
		return w, v.Errorf("%s.name: a wave needs a name", field)
	}
	w.Reserve = defaultReserve
	for _, item := range v.Children {
		switch field := field + "." + item.Key; item.Key {
		case "name":
			w.Name = item.Text
		case "reserve":
			err = set(item, field, Duration(&w.Reserve, time.Second))
		case "settle":
			if !item.IsNull() {
				w.Settle = new(time.Duration)
				err = set(item, field, Duration(w.Settle, 0))
			}
		case "namespaces":
			w.Namespaces, err = readList[string](item, field, nil)
		case "classes":
			w.Classes, err = readList(item, field, graph.Classes)
		case "selector":
			if w.Selector, err = labels.Parse(item.String()); err != nil || w.Selector.Empty() {
				err = item.Errorf(`%s: want a label selector such as "app=db,tier!=cache"`, field)
			}
		default:
			err = item.Errorf("%s: no such field", field)
		}
		if err != nil {
			return w, err
		}
	}
	return w, nil
}

// readList refuses an empty list, which would match every pod and not none.
func readList[T ~string](v *yamldoc.Value, field string, allowed []T) ([]T, error) {
	if v.Kind != yamldoc.Sequence || len(v.Children) == 0 {
		return nil, v.Errorf("%s: want a list of one or more names", field)
	}
	var list []T
	for i, item := range v.Children {
		name := T(item.String())
		if name == "" {
			return nil, item.Errorf("%s[%d]: want a name", field, i)
		}
		if allowed != nil && !slices.Contains(allowed, name) {
			return nil, item.Errorf("%s[%d]: want one of %v, found %q", field, i, allowed, name)
		}
		list = append(list, name)
	}
	return list, nil
}
