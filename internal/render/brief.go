package render

import (
	"fmt"
	"io"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
)

// FewPods is the most for which a plan is drawn in full without being asked.
const FewPods = 10

// Detail is what the text of a plan has besides its errors and warnings.
type Detail struct{ Timelines, Notes bool }

// Plan ends with one line of totals if it has no timelines.
func (detail Detail) Plan(w io.Writer, doc api.Document) error {
	if detail.Timelines {
		return detail.draw(w, doc)
	}
	var out page
	out.findingsIn(detail, doc.Findings)
	out.sizing(doc.Sizing)
	out.input(doc.Input)
	counts := map[api.Severity]int{}
	for _, f := range doc.Findings {
		counts[f.Severity]++
	}
	if doc.Trigger != api.Delete {
		out.say(0, summaryOf(doc)+".")
	}
	out.say(0, fmt.Sprintf("Planned %s: %s, %s, %s. For more, add --timelines.",
		count(len(doc.Pods), "pod"), count(counts[api.Error], "error"), count(counts[api.Warning], "warning"), count(counts[api.Note], "note")))
	return out.writeTo(w)
}

// Findings writes nothing but the findings.
func (detail Detail) Findings(w io.Writer, found []api.Finding) error {
	var out page
	out.findingsIn(detail, found)
	return out.writeTo(w)
}

// findingsIn gives the notes of each kind one line, unless detail asks for them.
func (out *page) findingsIn(detail Detail, found []api.Finding) {
	found = errorsFirst(found)
	firstNote := slices.IndexFunc(found, func(f api.Finding) bool { return f.Severity == api.Note })
	if detail.Notes || firstNote < 0 {
		out.findings(found)
		return
	}
	out.findings(found[:firstNote])
	for _, kind := range groupBy(found[firstNote:], func(f api.Finding) string { return f.ID }) {
		var names []string
		for _, same := range groupBy(kind, func(f api.Finding) string { return f.Namespace + "/" + f.Pod }) {
			names = append(names, same[0].Namespace+"/"+same[0].Pod)
		}
		out.say(0, fmt.Sprintf("note %s: %s", kind[0].ID, api.Some(names)))
	}
	out.say(2, "A manifest cannot tell whether these matter. To read them, add --notes.")
	out.blank()
}
