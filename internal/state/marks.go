package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Marks is the path of a directory in which any process can claim a name for a
// word, once. Each mark is a symbolic link, which comes into being whole.
type Marks string

// Claim sets a mark, unless there is one. It returns the earlier word, or "".
func (m Marks) Claim(name, word string) (earlier string, err error) {
	if m == "" {
		return "", errors.New("there is no directory for marks")
	}
	if err = os.Symlink(word, m.path(name)); errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(os.MkdirAll(string(m), 0o700), os.Symlink(word, m.path(name)))
	}
	if errors.Is(err, fs.ErrExist) {
		return os.Readlink(m.path(name))
	}
	return "", err
}

// Drop removes a mark.
func (m Marks) Drop(name string) error { return os.Remove(m.path(name)) }

func (m Marks) path(name string) string { return filepath.Join(string(m), filepath.Base(name)) }
