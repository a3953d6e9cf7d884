package main

import (
	"debug/buildinfo"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// binary is winddown, built for one architecture.
type binary struct {
	stamp
	arch, path string
}

func (j job) buildBinaries() ([]binary, error) {
	var binaries []binary
	for _, arch := range j.archs {
		path := filepath.Join(j.scratch, "winddown-linux-"+arch)
		// GOFLAGS may turn -buildvcs off, and a release has to know its version.
		if err := j.goBuild("linux", arch, "-buildvcs=auto", "-o", path); err != nil {
			return nil, err
		}
		info, err := buildinfo.ReadFile(path)
		if err != nil {
			return nil, err
		}
		s, err := stampOf(info)
		if err != nil {
			return nil, err
		}
		binaries = append(binaries, binary{s, arch, path})
	}
	return binaries, nil
}

func (j job) goBuild(goos, goarch string, flags ...string) error {
	cmd := exec.Command("go", slices.Concat([]string{"build", "-trimpath", "-ldflags=-s -w"}, flags, []string{"./cmd/winddown"})...)
	cmd.Dir, cmd.Stderr = j.source, os.Stderr
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("build winddown for %s/%s: %w", goos, goarch, err)
	}
	return nil
}

func (b binary) files() []file {
	return []file{
		{path: "bin/winddown", source: b.path, mode: 0o755},
		{path: "bin/kubectl-winddown", source: "winddown", mode: os.ModeSymlink | 0o777},
	}
}

func (b binary) artifact() artifact {
	return artifact{filepath.Base(b.path), 0o755, func(w io.Writer) error {
		program, err := os.ReadFile(b.path)
		if err != nil {
			return err
		}
		return copyOf(program)(w)
	}}
}
