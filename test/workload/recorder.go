package main

import (
	"errors"
	"os"
	"path/filepath"
)

// recorder appends lines to a file on a volume, as a database does to its log.
type recorder struct{ file *os.File }

// write notes "wrote" once the volume has acknowledged a line. It does nothing
// until the volume is mounted, which is when a file matches pattern.
func (r *recorder) write(pattern string) {
	if r.file == nil {
		matches, err := filepath.Glob(pattern)
		if check(err); len(matches) == 0 {
			return
		}
		r.file, err = os.OpenFile(matches[0], os.O_WRONLY|os.O_APPEND, 0)
		check(err)
	}
	if _, err := r.file.WriteString("written\n"); errors.Join(err, r.file.Sync()) != nil {
		note("failed")
	} else {
		note("wrote")
	}
}
