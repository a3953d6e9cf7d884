package systemd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// configDirs are in order of precedence.
var configDirs = []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"}

// longestConfig is far more than any real file has.
const longestConfig = 1 << 20

// Assignment is a line of a config file or a unit.
type Assignment struct {
	Section, Key, Value string
	// File is the path within the tree that was read.
	File string
	Line int
}

// TimeSpan reads the value as one. systemd passes over a value that is none.
func (a Assignment) TimeSpan() (time.Duration, bool) { return parseTimeSpan(a.Value) }

// Assignments reads one of systemd's files with its drop-ins, such as
// "logind.conf" or "system/kubelet.service", in the tree at root. They are in the
// order that systemd applies them, so the last one wins.
func Assignments(root, name string) ([]Assignment, error) {
	files, err := configFiles(root, name)
	if err != nil {
		return nil, err
	}
	var found []Assignment
	for _, file := range files {
		text, err := readIn(root, file)
		if err != nil {
			return nil, err
		}
		found = append(found, assignmentsIn(file, text)...)
	}
	return found, nil
}

// configFiles lists the first main file, and then the drop-ins of all directories
// by name. Of two with the same name, the directory with precedence wins.
func configFiles(root, name string) (files []string, err error) {
	dropIns := map[string]string{}
	parent, name := filepath.Split(name)
	for _, dir := range slices.Backward(configDirs) {
		dir = filepath.Join(dir, parent)
		for _, sub := range []string{dir, filepath.Join(dir, name+".d")} {
			path, err := securejoin.SecureJoin(root, sub)
			if err != nil {
				return nil, err
			}
			entries, err := os.ReadDir(path)
			if err != nil && !isAbsent(err) {
				return nil, err
			}
			for _, entry := range entries {
				switch base := entry.Name(); {
				case sub == dir && base == name:
					files = []string{filepath.Join(sub, base)}
				case sub != dir && strings.HasSuffix(base, ".conf") && !strings.HasPrefix(base, ".") && !entry.IsDir():
					dropIns[base] = filepath.Join(sub, base)
				}
			}
		}
	}
	for _, base := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[base])
	}
	return files, nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// readIn follows links within root. One to /dev/null masks a file, and is empty.
func readIn(root, file string) (string, error) {
	path, err := securejoin.SecureJoin(root, file)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); isAbsent(err) || (err == nil && !info.Mode().IsRegular()) {
		return "", nil
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, longestConfig+1))
	if len(data) > longestConfig {
		return "", fmt.Errorf("%s: larger than the limit of 1 MiB", path)
	}
	return string(data), err
}

// assignmentsIn reads the syntax of systemd.syntax(7).
func assignmentsIn(file, text string) (found []Assignment) {
	var current string
	var logical strings.Builder
	first := 0
	for i, line := range strings.Split(strings.TrimPrefix(text, "\uFEFF")+"\n", "\n") {
		line = strings.TrimSuffix(line, "\r")
		if start := strings.TrimSpace(line); strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";") {
			continue
		}
		if logical.Len() == 0 {
			first = i + 1
		}
		if rest, continues := strings.CutSuffix(line, `\`); continues {
			logical.WriteString(rest + " ")
			continue
		}
		line = strings.TrimSpace(logical.String() + line)
		logical.Reset()
		if strings.HasPrefix(line, "[") {
			current = strings.Trim(line, "[]")
		} else if key, value, ok := strings.Cut(line, "="); ok {
			found = append(found, Assignment{current, strings.TrimSpace(key), strings.TrimSpace(value), file, first})
		}
	}
	return found
}
