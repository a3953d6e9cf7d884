package manifest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/plan/yamldoc"
)

func (s *Set) readPath(root string, recursive bool) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return s.readFile(root, false)
	}
	// The trailing separator makes the walk follow a root that is a symlink.
	start := root + string(filepath.Separator)
	patches := map[string]bool{}
	return filepath.WalkDir(start, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch hidden := path != start && strings.HasPrefix(entry.Name(), "."); {
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case entry.IsDir() && path != start && !recursive:
			s.Warnings = append(s.Warnings, fmt.Errorf("%s: skipped: a subdirectory is read only with -R", path))
			return fs.SkipDir
		case entry.IsDir():
			notePatches(path, patches)
		case patches[path]:
			s.Warnings = append(s.Warnings, fmt.Errorf(`%s: skipped: it is a patch, so plan the output of "kustomize build"`, path))
		case !hidden && entry.Name() != kustomization && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return s.readFile(path, true)
		}
		return nil
	})
}

const kustomization = "kustomization.yaml"

// notePatches adds the files that dir's kustomization applies as patches. One of
// those looks like a workload, but is only a part of it.
func notePatches(dir string, patches map[string]bool) {
	file, _ := yamldoc.ReadFile(filepath.Join(dir, kustomization)) // most directories have none
	for _, doc := range file.Documents {
		for _, patch := range slices.Concat(doc.Get("patches").Each(), doc.Get("patchesStrategicMerge").Each()) {
			patches[filepath.Join(dir, patch.String()+patch.Get("path").String())] = true
		}
	}
}
