package manifest

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Patterns name files and directories by shell patterns, in which "**" stands for
// any number of directories.
type Patterns []string

func (ps Patterns) check() error {
	for _, p := range ps {
		if _, err := path.Match(p, ""); err != nil {
			return fmt.Errorf("--exclude %q: %w", p, err)
		}
	}
	return nil
}

// match reports whether a pattern names whole or a directory of it, from its start, or
// names any part of below. That is the end of whole that lies below the input's root.
func (ps Patterns) match(whole, below string) bool {
	return slices.ContainsFunc(ps, func(p string) bool {
		return beginsWith(elements(whole), elements(p)) || beginsWith(elements(below), append([]string{"**"}, elements(p)...))
	})
}

func elements(name string) []string {
	return strings.Split(filepath.ToSlash(filepath.Clean(name)), "/")
}

func beginsWith(names, patterns []string) bool {
	// reached[i] says that the patterns so far match the first i names.
	reached := make([]bool, len(names)+1)
	reached[0] = true
	for _, pattern := range patterns {
		next := make([]bool, len(reached))
		for i := range next {
			if pattern == "**" {
				next[i] = reached[i] || (i > 0 && next[i-1])
			} else if i > 0 && reached[i-1] {
				next[i], _ = path.Match(pattern, names[i-1]) // check has seen the pattern
			}
		}
		reached = next
	}
	return slices.Contains(reached, true)
}
