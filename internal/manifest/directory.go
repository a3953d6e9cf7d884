package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

const chartFile = "Chart.yaml"

// list returns the files to read at root, and counts those that it passes over.
func (s *Set) list(root string, in Input) (files []file) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		if in.Exclude.match(root, root) {
			s.passOver(api.ExcludedFile)
			return nil
		}
		return []file{{name: root}}
	}
	// The trailing separator makes the walk follow a root that is a symlink.
	start := root + string(filepath.Separator)
	_ = filepath.WalkDir(start, func(path string, entry fs.DirEntry, err error) error { // each error is dealt with where it arises
		if err == nil && !entry.IsDir() && !isYAML(path) {
			return nil
		}
		switch unwanted := in.unwanted(root, path); {
		case err != nil && unwanted == "":
			s.fail(path, err)
		case err != nil || path == start:
		case entry.Name() == ".git" || (entry.IsDir() && !in.Recursive):
			if unwanted == "" {
				s.Warnings = append(s.Warnings, fmt.Errorf("%s: skipped: a subdirectory is read only with -R", path))
			}
			return fs.SkipDir
		case entry.IsDir():
		case unwanted != "":
			s.passOver(unwanted)
		default:
			files = append(files, file{name: path, inDirectory: true})
		}
		return nil //nolint:nilerr // it is a fault of s now, and the other files can still be read
	})
	return s.withoutRecipes(files)
}

func isYAML(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) || slices.Contains(kustomizationNames, filepath.Base(path))
}

// unwanted says why path, which is below root, is not to be read.
func (in Input) unwanted(root, path string) api.FileKind {
	switch below, _ := filepath.Rel(root, path); {
	case below == ".":
		return ""
	case in.Exclude.match(path, below):
		return api.ExcludedFile
	case strings.Contains("/"+filepath.ToSlash(below), "/."):
		return api.HiddenFile
	default:
		return ""
	}
}

// withoutRecipes takes out what only helm and kustomize can read, and the files that a
// kustomization applies as patches. A patch looks like a workload, but is only a part of one.
func (s *Set) withoutRecipes(files []file) []file {
	patches := map[string]bool{}
	files = slices.DeleteFunc(files, func(f file) bool {
		switch dir, name := filepath.Dir(f.name), filepath.Base(f.name); {
		case name == chartFile:
			s.Input.Unseen = append(s.Input.Unseen, api.Unseen{Kind: "chart", Name: dir, File: f.name, Remedy: "Plan each with --chart DIR, which can be repeated, and your --values."})
		case slices.Contains(kustomizationNames, name):
			k := readKustomization(f.name)
			for _, path := range k.patchFiles {
				patches[path] = true
			}
			if s.kustomizations[absolute(dir)] = k; k.changes {
				s.Input.Unseen = append(s.Input.Unseen, api.Unseen{Kind: "kustomization", Name: dir, File: f.name, Remedy: "Patches, generators and remote bases apply only with -k DIR."})
			}
		default:
			return false
		}
		s.passOver(api.OtherFile)
		return true
	})
	return slices.DeleteFunc(files, func(f file) bool {
		isPatch := len(patches) > 0 && patches[absolute(f.name)]
		if isPatch {
			s.passOver(api.PatchFile)
		}
		return isPatch
	})
}

var (
	// manifestLike matches the head of an object, in YAML or in JSON.
	manifestLike = regexp.MustCompile(`(?m)^(- |  )?kind: *["']?[A-Z]|"kind": *"[A-Z]`)
	// action is a line that only a template has: Go's, Jinja's, ytt's or one for sed.
	action = regexp.MustCompile(`^[ \t-]*([\w./-]+: +)?(\{\{|\{%|<%)|^[ \t]*(#@|__\w+__\s*$)`)
)

func isTemplate(text []byte) bool {
	for _, line := range yamldoc.StructureLines(text) {
		if action.Match(line) {
			return true
		}
	}
	return false
}

// sniffLength is how much of a file is looked at to tell what it is.
const sniffLength = 1 << 20

// readFound reads a file that was only found in a directory, and so need not be a manifest.
func (f file) readFound() *Set {
	if info, err := os.Stat(f.name); err != nil || !info.Mode().IsRegular() {
		return passedOver(api.OtherFile) // a dangling link, or a pipe that would block
	}
	if inChartTemplates(f.name) && bytes.Contains(head(f.name), []byte("{{")) {
		return passedOver(api.TemplateFile)
	}
	s := f.read()
	fault := errors.Join(s.Faults...)
	switch {
	case fault == nil && s.objects > 0, errors.Is(fault, fs.ErrPermission):
		return s
	case fault == nil && s.patches > 0:
		return passedOver(api.PatchFile)
	case fault == nil:
		return passedOver(api.OtherFile)
	}
	switch text := head(f.name); {
	case s.objects == 0 && !manifestLike.Match(text):
		return passedOver(api.OtherFile)
	case yamldoc.InTemplate(fault) || isTemplate(text):
		return passedOver(api.TemplateFile)
	default:
		return s
	}
}

// head returns the start of a file, without the zero bytes of UTF-16.
func head(path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, sniffLength)) // reading it as a manifest reports the error
	return bytes.ReplaceAll(text, []byte{0}, nil)
}

func inChartTemplates(path string) bool {
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "templates" && isFile(filepath.Join(dir, "..", chartFile)) {
			return true
		}
	}
	return false
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func passedOver(kind api.FileKind) *Set {
	s := &Set{}
	s.passOver(kind)
	return s
}

func (s *Set) passOver(kind api.FileKind) { s.countPassedOver(map[api.FileKind]int{kind: 1}) }

func (s *Set) countPassedOver(counts map[api.FileKind]int) {
	for kind, n := range counts {
		if s.Input.PassedOver == nil {
			s.Input.PassedOver = map[api.FileKind]int{}
		}
		s.Input.PassedOver[kind] += n
	}
}
