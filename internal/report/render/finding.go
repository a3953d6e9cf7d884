package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/winddown-dev/winddown/internal/report"
)

// subjectOf names what f is about, and where that is written.
func subjectOf(f report.Finding) string {
	subject := "this node"
	if f.Pod != "" {
		subject = f.Namespace + "/" + f.Pod
	}
	if f.Container != "" {
		subject += ", container " + f.Container
	}
	switch {
	case f.Line > 0:
		return fmt.Sprintf("%s (%s:%d)", subject, f.File, f.Line)
	case f.File != "":
		return fmt.Sprintf("%s (%s)", subject, f.File)
	default:
		return subject
	}
}

func (out *page) findings(found []report.Finding) {
	for _, f := range found {
		out.say(0, fmt.Sprintf("%s %s: %s", f.Severity, f.ID, subjectOf(f)))
		out.say(2, f.Message)
		prose, paste, _ := strings.Cut(f.Remedy, "\n")
		out.say(2, prose)
		out.verbatim(paste)
		out.blank()
	}
}

// verbatim adds lines that are meant to be pasted.
func (out *page) verbatim(lines string) {
	for line := range strings.Lines(lines) {
		out.say(6, strings.TrimSuffix(line, "\n"))
	}
}

// Diagnosis writes doctor's answer first, and then what it rests on.
func Diagnosis(w io.Writer, d report.Diagnosis) error {
	var out page
	out.say(0, d.Summary)
	out.blank()
	out.findings(d.Findings)
	for _, c := range d.Checks {
		if c.Skipped {
			c.Detail = "not checked: " + c.Detail
		}
		out.say(0, c.Name+": "+c.Detail)
	}
	return out.writeTo(w)
}
