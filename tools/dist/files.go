package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	licensePath = "share/licenses/winddown/LICENSE"
	zshPath     = "share/zsh/site-functions/_winddown"
)

// file is an entry of an archive or a package.
type file struct {
	// path is relative: for what is installed, to a prefix such as /usr.
	path string
	// source is where the content is, or a link's target.
	source string
	mode   fs.FileMode
}

// sharedFiles returns what is installed on every architecture.
func (j job) sharedFiles(date time.Time) ([]file, error) {
	units, err := filesIn(filepath.Join(j.source, "systemd/units"), "lib/systemd/")
	if err != nil {
		return nil, err
	}
	manuals, err := j.manuals(date)
	if err != nil {
		return nil, err
	}
	return append(append(units, manuals...), file{licensePath, filepath.Join(j.source, "LICENSE"), 0o644}), nil
}

// filesIn lists the files below dir, by name, with prefix before their paths.
func filesIn(dir, prefix string) (files []file, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, file{prefix + path, filepath.Join(dir, path), 0o644})
		}
		return err
	})
	return files, err
}
