package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
)

// Input says what a plan leaves out.
func Input(w io.Writer, in api.Input) error {
	var out page
	out.input(in)
	return out.writeTo(w)
}

func (out *page) input(in api.Input) {
	notes := inputNotes(in)
	for _, note := range notes {
		out.say(0, note)
	}
	if len(notes) > 0 {
		out.blank()
	}
}

// unseenText names up to three. Of more it gives the number, and the one with the shortest path, which is the least likely to be a test's.
func unseenText(all []api.Unseen) string {
	var kinds, names []string
	for _, alike := range groupBy(all, func(u api.Unseen) string { return u.Kind }) {
		kinds = append(kinds, alike[0].Kind)
		for i, u := range alike {
			name := map[bool]string{true: u.Kind + " "}[i == 0] + u.Name
			if u.Line > 0 {
				name += fmt.Sprintf(" (%s:%d)", u.File, u.Line)
			}
			names = append(names, name)
		}
	}
	if len(names) <= 3 {
		return strings.Join(names, ", ")
	}
	example := slices.MinFunc(all, func(a, b api.Unseen) int { return len(a.File) - len(b.File) })
	if len(kinds) == 1 {
		return fmt.Sprintf("%s, as in %s", count(len(all), kinds[0]), example.File)
	}
	return fmt.Sprintf("%d objects of the kinds %s, as in %s", len(all), api.Some(kinds), example.File)
}

func inputNotes(in api.Input) (notes []string) {
	for _, alike := range groupBy(in.Unseen, func(u api.Unseen) string { return u.Remedy }) {
		notes = append(notes, "Not seen: "+unseenText(alike)+". "+alike[0].Remedy)
	}
	var passed []string
	for _, kind := range []api.FileKind{api.TemplateFile, api.PatchFile, api.HiddenFile, api.ExcludedFile, api.OtherFile} {
		if n := in.PassedOver[kind]; n > 0 {
			passed = append(passed, count(n, string(kind)+" file"))
		}
	}
	if len(passed) > 0 {
		notes = append(notes, "Passed over: "+strings.Join(passed, ", ")+".")
	}
	if len(in.BrokenFiles) > 0 {
		notes = append(notes, "Not planned in full, because of errors: "+api.Some(in.BrokenFiles)+".")
	}
	if in.KnownFindings > 0 {
		notes = append(notes, "Left out: "+count(in.KnownFindings, "finding")+" in the baseline.")
	}
	if in.IgnoredFindings > 0 {
		notes = append(notes, "Left out: "+count(in.IgnoredFindings, "finding")+" that --ignore names.")
	}
	return notes
}
