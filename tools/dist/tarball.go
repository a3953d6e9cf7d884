package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
)

// tarballOf is laid out as a prefix, so that it can be unpacked over /usr/local.
// It lists no directories, which would change the modes of those that are there.
func tarballOf(b binary, files []file) artifact {
	name := fmt.Sprintf("winddown_%s_linux_%s", strings.TrimPrefix(b.version, "v"), b.arch)
	return artifact{name + ".tar.gz", 0o644, func(w io.Writer) error {
		packed := gzip.NewWriter(w)
		return errors.Join(writeTar(packed, name+"/", files, b.time), packed.Close())
	}}
}

// writeTar records nothing of the builder: no owner, no umask and no clock.
func writeTar(w io.Writer, prefix string, files []file, date time.Time) (err error) {
	archive := tar.NewWriter(w)
	for _, f := range files {
		header := &tar.Header{Name: prefix + f.path, Mode: int64(f.mode.Perm()), ModTime: date}
		if f.mode&fs.ModeSticky != 0 {
			header.Mode |= 0o1000
		}
		var content []byte
		switch f.mode.Type() {
		case fs.ModeDir:
			header.Typeflag = tar.TypeDir
		case fs.ModeSymlink:
			header.Typeflag, header.Linkname = tar.TypeSymlink, f.source
		default:
			if content, err = os.ReadFile(f.source); err != nil {
				return err
			}
			header.Size = int64(len(content))
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return archive.Close()
}
