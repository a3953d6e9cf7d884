package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/winddown-dev/winddown/internal/state"
)

// Source is where settings come from: a command's flags, and a file.
type Source struct {
	Flags *Settings
	// Path is empty for no file. Unless Required, the file may be missing.
	Path     string
	Required bool
}

// lastValid is what an agent last started with.
type lastValid struct {
	Path string `json:"path"`
	Text []byte `json:"text"`
	// The agent may have had these from its flags or its unit, or found them.
	Mode            string `json:"mode"`
	RuntimeEndpoint string `json:"runtimeEndpoint"`
}

// record ignores the file's own state-dir, as it is read when that file cannot be.
func (src Source) record() state.File[lastValid] {
	return state.File[lastValid](filepath.Join(src.Flags.StateDir, "config.json"))
}

// fromFlags returns the defaults and the flags, which no file has changed.
func (src Source) fromFlags() *Settings {
	s := New()
	src.Flags.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			_ = s.flags.Set(f.Name, f.Value.String()) // it has been parsed once
		}
	})
	return s
}

// Read returns the settings as the file has them now. With an error, it returns
// those that it could read, which are fit only for finding an agent and its files.
func (src Source) Read() (*Settings, error) {
	s := src.fromFlags()
	if src.Path == "" {
		return s, nil
	}
	if err := s.Load(src.Path); src.Required || !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	return s, nil
}

// Remember saves the settings that an agent has started with, for LastValid.
func (src Source) Remember(s *Settings) error {
	return src.record().Save(lastValid{src.Path, s.text, s.Mode, s.RuntimeEndpoint})
}

// LastValid returns the settings that an agent last started with, from the same
// file. Flags still win.
func (src Source) LastValid() (*Settings, error) {
	last, err := src.record().Load()
	if err != nil {
		return nil, err
	} else if last.Path != src.Path {
		return nil, fmt.Errorf("the last valid settings are those of %s", last.Path)
	}
	s := src.fromFlags()
	err = s.read(src.Path, bytes.NewReader(last.Text))
	if !s.flags.Changed("mode") {
		s.Mode = last.Mode
	}
	s.RuntimeEndpoint = cmp.Or(s.RuntimeEndpoint, last.RuntimeEndpoint)
	return s, err
}
