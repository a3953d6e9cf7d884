package render

import (
	"fmt"
	"io"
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

func inputNotes(in api.Input) (notes []string) {
	for _, alike := range groupBy(in.Unseen, func(u api.Unseen) string { return u.Kind }) {
		names := make([]string, len(alike))
		for i, u := range alike {
			if names[i] = u.Name; u.Line > 0 {
				names[i] += fmt.Sprintf(" (%s:%d)", u.File, u.Line)
			}
		}
		notes = append(notes, fmt.Sprintf("Not seen: %s %s. %s", alike[0].Kind, api.Some(names), alike[0].Remedy))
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
