package manifest

import (
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/winddown-dev/winddown/internal/podspec"
)

// Scopes divides s into the sets of objects that would be applied together. Their
// pods, in order, are those of s.
func (s *Set) Scopes() []*Set {
	if s.scopes == nil {
		return []*Set{s}
	}
	return s.scopes
}

// scopesOf merges files that would be applied together. Two directories that define
// the same thing cannot be, so each then starts a scope, where their paths part.
func scopesOf(files []*Set) (scopes []*Set) {
	starts, definedIn := map[string]bool{}, map[string]string{}
	if slices.ContainsFunc(files, func(f *Set) bool { return f.dir != files[0].dir }) {
		for _, f := range files {
			for _, name := range f.defines() {
				if other, ok := definedIn[name]; ok && other != f.dir {
					starts[branch(f.dir, other)], starts[branch(other, f.dir)] = true, true
				}
				definedIn[name] = f.dir
			}
		}
	}
	byStart := map[string]*Set{}
	for _, f := range files {
		start := f.dir
		for !starts[start] && start != filepath.Dir(start) {
			start = filepath.Dir(start)
		}
		if byStart[start] == nil {
			byStart[start] = &Set{}
			scopes = append(scopes, byStart[start])
		}
		byStart[start].mergeObjects(f)
	}
	return scopes
}

// defines lists what two parts of one deployment would not both have: the name of a
// workload or a Service, or all labels of a pod. A cluster's own pods do repeat those.
func (s *Set) defines() (names []string) {
	for _, p := range s.Pods {
		if p.UID != "" || p.controller != "" || p.Annotations[podspec.ConfigMirror] != "" {
			continue
		}
		names = append(names, "pod "+podspec.Key(p.Pod))
		if len(p.Labels) > 0 {
			names = append(names, "labels "+p.Namespace+"/"+labels.Set(p.Labels).String())
		}
	}
	for _, service := range s.Services {
		names = append(names, "service "+service.Namespace+"/"+service.Name)
	}
	return names
}

// branch returns the highest directory that holds dir and not other, or "" if dir holds other.
func branch(dir, other string) (highest string) {
	for ; dir != filepath.Dir(dir) && !strings.HasPrefix(other+string(filepath.Separator), dir+string(filepath.Separator)); dir = filepath.Dir(dir) {
		highest = dir
	}
	return highest
}
