//go:build linux

package rig

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// cgroups are a node's own, one in each hierarchy, below those of the test.
type cgroups []string

func newCgroups() (cgroups, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var dirs cgroups
	name := "winddown-rig-" + rand.Text()
	lines := strings.Fields(string(membership))
	for _, line := range lines {
		fields := strings.SplitN(line, ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if len(lines) > 1 {
			hierarchy = cmp.Or(hierarchy, "unified")
		}
		dirs = append(dirs, filepath.Join("/sys/fs/cgroup", hierarchy, fields[2], name))
	}
	return dirs, nil
}

func (c cgroups) add(pid int) error {
	for _, dir := range c {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A new cpuset of version 1 is empty, and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if all, err := os.ReadFile(filepath.Join(dir, "..", file)); err == nil && strings.Contains(dir, "/cpuset/") {
				if err := os.WriteFile(filepath.Join(dir, file), all, 0o644); err != nil {
					return err
				}
			}
		}
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (c cgroups) remove() error {
	var dirs []string
	var errs []error
	for _, root := range c {
		errs = append(errs, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		}))
	}
	for _, dir := range slices.Backward(dirs) {
		errs = append(errs, os.Remove(dir))
	}
	return errors.Join(errs...)
}
