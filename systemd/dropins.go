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

// Assignment is a line that sets a time span.
type Assignment struct {
	Value time.Duration
	// File is the path within the tree that was read.
	File string
	Line int
}

// Assignments returns the lines that set a key of one of systemd's config files,
// such as "logind.conf", in the tree at root. They are in the order that systemd
// applies them, so the last one wins. Like systemd, it passes over a value that
// is no time span.
func Assignments(root, name, section, key string) ([]Assignment, error) {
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
		for _, a := range assignmentsIn(text, section, key) {
			found = append(found, Assignment{a.Value, file, a.Line})
		}
	}
	return found, nil
}

// configFiles lists the first main file, and then the drop-ins of all directories
// by name. Of two with the same name, the directory with precedence wins.
func configFiles(root, name string) (files []string, err error) {
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(configDirs) {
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
func assignmentsIn(text, section, key string) (found []Assignment) {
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
			current = line
		} else if name, value, _ := strings.Cut(line, "="); current == "["+section+"]" && strings.TrimSpace(name) == key {
			if span, ok := parseTimeSpan(strings.TrimSpace(value)); ok {
				found = append(found, Assignment{Value: span, Line: first})
			}
		}
	}
	return found
}
