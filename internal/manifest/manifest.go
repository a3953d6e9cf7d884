// Package manifest reads pods, workloads and lists from files, and remembers
// where each pod was written.
package manifest

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/podspec"
	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// Pod is a pod, or a workload's template under the workload's name.
type Pod struct {
	*corev1.Pod
	// Template says that it comes from a workload.
	Template bool
	File     string
	Line     int
	// ContainerLines has the line of each container, by name.
	ContainerLines map[string]int
}

// Set is what some inputs held.
type Set struct {
	Pods []Pod
	// Warnings are about input that was passed over.
	Warnings []error

	documents  int
	priorities map[string]int32 // by class; "" is the global default
}

// Specs returns the pods without their positions.
func (s *Set) Specs() []*corev1.Pod {
	specs := make([]*corev1.Pod, len(s.Pods))
	for i, p := range s.Pods {
		specs[i] = p.Pod
	}
	return specs
}

// Load reads files, the YAML and JSON files below directories, and stdin for
// "-". Input without a single pod is an error.
func Load(stdin io.Reader, paths ...string) (*Set, error) {
	s := &Set{priorities: map[string]int32{}}
	names := slices.Clone(paths)
	for i, path := range paths {
		var err error
		if path == "-" {
			names[i] = "stdin"
			err = s.read(names[i], stdin, false)
		} else {
			err = s.readPath(path)
		}
		if err != nil {
			return nil, err
		}
	}
	switch name := strings.Join(names, ", "); {
	case s.documents == 0:
		return nil, fmt.Errorf("%s: the input is empty", name)
	case len(s.Pods) == 0:
		return nil, fmt.Errorf("%s: no Pod or workload among the %d object(s) read", name, s.documents)
	}
	s.resolvePriorities()
	return s, nil
}

func (s *Set) readPath(root string) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return s.readFile(root, false)
	}
	// The trailing separator makes the walk follow a root that is a symlink.
	start := root + string(filepath.Separator)
	return filepath.WalkDir(start, func(path string, entry fs.DirEntry, err error) error {
		hidden := err == nil && path != start && strings.HasPrefix(entry.Name(), ".")
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err != nil || hidden || entry.IsDir():
			return err
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return s.readFile(path, true)
		default:
			return nil
		}
	})
}

func (s *Set) readFile(path string, inDirectory bool) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.read(path, f, inDirectory)
}

func (s *Set) read(name string, r io.Reader, inDirectory bool) error {
	file, err := yamldoc.Read(name, r)
	if err != nil {
		return err
	}
	s.Warnings = append(s.Warnings, file.Warnings...)
	for _, doc := range file.Documents {
		s.documents++
		if inDirectory && doc.Get("kind").IsNull() && doc.Get("0", "kind").IsNull() {
			// A repository keeps Helm values and the like beside its manifests.
			s.Warnings = append(s.Warnings, doc.Errorf("skipped: not a Kubernetes object"))
		} else if err := s.object(doc, ""); err != nil {
			return err
		}
	}
	return nil
}

// resolvePriorities does for templates what admission will do for their pods.
// A bare Pod is left alone: it may be a static one, which skips admission.
func (s *Set) resolvePriorities() {
	for _, p := range s.Pods {
		if !p.Template || p.Spec.Priority != nil {
			continue
		}
		for _, classes := range []map[string]int32{s.priorities, podspec.SystemPriorities} {
			if priority, ok := classes[p.Spec.PriorityClassName]; ok {
				p.Spec.Priority = &priority
			}
		}
	}
}
