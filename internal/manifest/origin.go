package manifest

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/yamldoc"
)

// traceBack points the pods that a program printed to the files that a user can edit.
func (f file) traceBack(s *Set) {
	var charts map[string][]string
	templates := map[string]templateText{}
	for i := range s.Pods {
		p := &s.Pods[i]
		chart, rest, _ := strings.Cut(p.template, "/")
		var candidates []string
		switch {
		case !filepath.IsLocal(p.template) || !filepath.IsLocal(rest):
			p.template = ""
		case f.rendered != nil:
			candidates = []string{filepath.Join(f.rendered.path, rest)}
		default:
			if charts == nil {
				charts = chartsNearby()
			}
			if candidates = []string{filepath.FromSlash(p.template)}; len(charts[chart]) == 1 {
				candidates = append(candidates, filepath.Join(charts[chart][0], rest))
			}
		}
		switch found := slices.IndexFunc(candidates, isFile); {
		case found >= 0:
			path := candidates[found]
			if templates[path] == nil {
				templates[path] = bytes.Split(head(path), []byte("\n"))
			}
			p.moveTo(path, templates[path])
		case f.rendered != nil:
			p.moveTo(f.rendered.file, nil)
		case f.name == stdinName && p.template != "":
			p.moveTo(p.template, nil)
		}
	}
}

// chartsNearby finds the charts down to three levels below the working directory, by
// name. A "# Source:" line begins with a chart's name, which need not be its directory's.
func chartsNearby() map[string][]string {
	charts := map[string][]string{}
	for depth := range 4 {
		paths, _ := filepath.Glob(strings.Repeat("*/", depth) + chartFile) // the pattern is valid
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return !isFile(path) }) {
			file, _ := yamldoc.ReadFile(path) // helm cannot have rendered a broken one
			for _, doc := range file.Documents {
				name := doc.Get("name").String()
				charts[name] = append(charts[name], filepath.Dir(path))
			}
		}
	}
	return charts
}

// templateText is a template's lines.
type templateText [][]byte

// find returns the first line, starting at from, that has key and, if one is given,
// value. If there is none, it returns otherwise.
func (t templateText) find(from int, key, value string, otherwise int) int {
	for i := from - 1; i < len(t); i++ {
		rest, ok := bytes.CutPrefix(bytes.TrimLeft(t[i], " -"), []byte(key+":"))
		if ok && (value == "" || string(bytes.Trim(rest, " \r\"'")) == value) {
			return i + 1
		}
	}
	return otherwise
}

// moveTo gives p's fields their lines in a template. A field that the template does
// not spell out gets the line of what encloses it.
func (p *Pod) moveTo(path string, t templateText) {
	kind, _, _ := strings.Cut(p.workload, " ")
	p.File, p.Line = path, t.find(1, "kind", kind, 1)
	for i, l := range p.lines {
		line := p.Line
		if l.container != "" {
			containers := t.find(line, "containers", "", line)
			line = t.find(t.find(line, "initContainers", "", containers), "name", l.container, t.find(containers, "name", l.container, containers))
		}
		if l.field != "" {
			line = t.find(line, l.field, "", line)
		}
		p.lines[i].line = line
	}
}
