package manifest

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// This file reads what a kustomization in a directory would do to the files beside it. It builds
// nothing, since that may need the network, and loses the lines.

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// kustomization is one file's. Its paths are absolute.
type kustomization struct {
	// resources are files and directories, and components the directories whose patches apply to those.
	resources, components []string
	patchFiles            []string
	patches               []patch
	// changes means that it changes pods, or brings some from elsewhere.
	changes bool
}

// patch is for the objects of a kind whose name matches. Either may be missing.
type patch struct {
	kind string
	name *regexp.Regexp
	// fields has those that it sets, among patchable.
	fields []string
}

// The fields that [Pod.Patched] may have. They are those on which a finding rests.
const (
	Lifecycle             = "lifecycle"
	GracePeriod           = "terminationGracePeriodSeconds"
	Command               = "command"
	ShareProcessNamespace = "shareProcessNamespace"
	Replicas              = "replicas"
)

var patchable = []string{Lifecycle, GracePeriod, Command, ShareProcessNamespace, Replicas}

var remote = regexp.MustCompile(`://|^git@|^github\.com/`)

func absolute(path string) string {
	path, _ = filepath.Abs(path) // without a working directory, nothing is found
	return path
}

func readKustomization(path string) (k kustomization) {
	file, _ := yamldoc.ReadFile(path) // kustomize says what is wrong with it
	beside := func(name string) string { return filepath.Join(absolute(filepath.Dir(path)), name) }
	for _, doc := range file.Documents {
		for _, r := range slices.Concat(doc.Get("resources").Each(), doc.Get("bases").Each()) {
			k.resources, k.changes = append(k.resources, beside(r.Text)), k.changes || remote.MatchString(r.Text)
		}
		for _, c := range doc.Get("components").Each() {
			k.components = append(k.components, beside(c.Text))
		}
		for _, r := range doc.Get("replicas").Each() {
			k.patches = append(k.patches, patchOf(nil, r.Get("name"), []string{"replicas"}))
		}
		for _, entry := range slices.Concat(doc.Get("patches").Each(), doc.Get("patchesStrategicMerge").Each(), doc.Get("patchesJson6902").Each()) {
			text := entry.String() + entry.Get("patch").String()
			content, _ := yamldoc.Read(path, strings.NewReader(text))
			if name := beside(entry.String() + entry.Get("path").String()); !strings.Contains(text, "\n") && isFile(name) {
				content, _ = yamldoc.ReadFile(name)
				k.patchFiles = append(k.patchFiles, name)
			}
			k.addPatches(entry.Get("target"), content.Documents)
		}
		k.changes = k.changes || doc.Get("helmCharts") != nil || len(k.components) > 0
	}
	return k
}

// addPatches takes each for the object that it names, unless there is a target.
func (k *kustomization) addPatches(target *yamldoc.Value, content []*yamldoc.Value) {
	for _, doc := range content {
		kind, name := doc.Get("kind"), doc.Get("metadata", "name")
		if target != nil {
			kind, name = target.Get("kind"), target.Get("name")
		}
		k.changes = true
		if fields := fieldsIn(doc); len(fields) > 0 {
			k.patches = append(k.patches, patchOf(kind, name, fields))
		}
	}
}

func patchOf(kind, name *yamldoc.Value, fields []string) patch {
	p := patch{kind: kind.String(), fields: fields}
	if name != nil {
		p.name, _ = regexp.Compile("^(?:" + name.String() + ")$") // as kustomize has it; one that is no pattern matches all
	}
	return p
}

// fieldsIn looks at the keys of a strategic merge patch, and at the paths of a JSON patch.
func fieldsIn(v *yamldoc.Value) (fields []string) {
	for _, field := range patchable {
		if v.Key == field || (v.Key == "path" && strings.Contains(v.Text+"/", "/"+field+"/")) {
			fields = append(fields, field)
		}
	}
	for _, child := range v.Children {
		fields = append(fields, fieldsIn(child)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(fields)))
}

// kustomizations has them by their directories.
type kustomizations map[string]kustomization

// reach calls each with every resource of the one in dir, however indirect.
func (all kustomizations) reach(dir string, seen map[string]bool, each func(path string)) {
	for _, path := range slices.Concat(all[dir].resources, all[dir].components) {
		if !seen[path] {
			seen[path] = true
			each(path)
			all.reach(path, seen, each)
		}
	}
}

// notePatched tells each pod which of its fields some kustomization sets.
func (all kustomizations) notePatched(scopes []*Set) {
	if len(all) == 0 {
		return
	}
	byFile := map[string][]*Pod{}
	for _, scope := range scopes {
		for i, p := range scope.Pods {
			file := absolute(p.File)
			byFile[file] = append(byFile[file], &scope.Pods[i])
		}
	}
	for dir, k := range all {
		patches := slices.Clone(k.patches)
		for _, component := range k.components {
			patches = append(patches, all[component].patches...)
		}
		if len(patches) > 0 {
			all.reach(dir, map[string]bool{}, func(path string) {
				for _, p := range byFile[path] {
					p.notePatches(patches)
				}
			})
		}
	}
}

func (p *Pod) notePatches(patches []patch) {
	kind, _, _ := strings.Cut(cmp.Or(p.workload, "Pod"), " ")
	for _, patch := range patches {
		if cmp.Or(patch.kind, kind) == kind && (patch.name == nil || patch.name.MatchString(p.Name)) {
			p.Patched = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Patched, patch.fields))))
		}
	}
}
