package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/winddown-dev/winddown/internal/node/trust"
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
	err := src.checkOwner(src.Path)
	if err == nil {
		err = s.Load(src.Path)
	}
	if src.Required || !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	return s, nil
}

// checkOwner keeps root from acting on settings that another user could have written:
// they name the service that it pauses and the credentials that it uses. A pod's are
// not checked, as a ConfigMap's directory has mode 0777 though no user can reach it.
func (src Source) checkOwner(path string) error {
	if src.Flags.reportsOnly || src.Flags.InPod() {
		return nil
	}
	err := trust.Path(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok { // it may name only a part of the path
		return &fs.PathError{Op: "open", Path: path, Err: failed.Err}
	}
	return err
}

// Remember saves the settings that an agent has started with, for LastValid.
func (src Source) Remember(s *Settings) error {
	return src.record().Save(lastValid{src.Path, s.text, s.Mode, s.RuntimeEndpoint})
}

// LastValid returns the settings that an agent last started with, from the same
// file. Flags still win.
func (src Source) LastValid() (*Settings, error) {
	if err := src.checkOwner(string(src.record())); err != nil {
		return nil, err
	}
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
