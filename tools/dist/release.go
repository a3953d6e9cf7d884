package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// artifact is a file of a release.
type artifact struct {
	name  string
	mode  fs.FileMode
	write func(io.Writer) error
}

func (j job) release(binaries []binary) error {
	shared, err := j.sharedFiles(binaries[0].time)
	if err != nil {
		return err
	}
	artifacts := []artifact{j.imageArchive(binaries)}
	for _, b := range binaries {
		files := slices.Concat(b.files(), shared)
		artifacts = append(artifacts, b.artifact(), tarballOf(b, files), j.debOf(b, files), j.rpmOf(b, files))
	}

	var sums bytes.Buffer
	for _, a := range artifacts {
		sum, err := a.save(j.out)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sum, a.name)
	}
	_, err = artifact{"SHA256SUMS", 0o644, copyOf(sums.Bytes())}.save(j.out)
	return err
}

// save writes a into dir, and returns its SHA-256.
func (a artifact) save(dir string) ([]byte, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, a.name)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, a.mode)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	if err := errors.Join(a.write(io.MultiWriter(f, sum)), f.Close()); err != nil {
		return nil, errors.Join(fmt.Errorf("write %s: %w", path, err), os.Remove(path))
	}
	fmt.Println(path)
	return sum.Sum(nil), nil
}

func copyOf(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}
