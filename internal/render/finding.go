package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
)

// subjectOf names what f is about, and where that is written.
func subjectOf(f api.Finding) string {
	subject := "this node"
	if f.Pod != "" {
		subject = f.Namespace + "/" + f.Pod
	}
	if f.Container != "" {
		subject += ", container " + f.Container
	}
	if f.Trigger != "" && f.Trigger != api.Delete {
		subject += ", under " + string(f.Trigger)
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

func errorsFirst(found []api.Finding) []api.Finding {
	return slices.SortedStableFunc(slices.Values(found), api.BySeverity)
}

// otherPlaces is for a finding that has several.
func otherPlaces(f api.Finding) string {
	var places []string
	for _, at := range f.AlsoAt {
		places = append(places, fmt.Sprintf("%s:%d", at.File, at.Line))
	}
	const most = 4
	if len(places) > most {
		return fmt.Sprintf("Also at %s and %d more.", strings.Join(places[:most-1], ", "), len(places)-most+1)
	}
	return "Also at " + strings.Join(places, ", ") + "."
}

// findings takes those with the same remedy to have one cause. It lists them together,
// and gives each message and the remedy once.
func (out *page) findings(found []api.Finding) {
	for _, cause := range groupBy(found, func(f api.Finding) string { return cmp.Or(f.Remedy, f.ID) + strconv.FormatBool(f.Severity == api.Note) }) {
		for _, alike := range groupBy(cause, func(f api.Finding) string { return f.Message }) {
			for _, f := range alike {
				out.say(0, fmt.Sprintf("%s %s: %s", f.Severity, f.ID, subjectOf(f)))
				if len(f.AlsoAt) > 0 {
					out.say(2, otherPlaces(f))
				}
			}
			out.say(2, alike[0].Message)
		}
		prose, paste, _ := strings.Cut(cause[0].Remedy, "\n")
		if len(cause) > 1 && prose != "" {
			prose = fmt.Sprintf("For these %d findings: %s", len(cause), prose)
		}
		out.say(2, prose)
		out.verbatim(paste)
		out.blank()
	}
}

// groupBy keeps the items of a group in order, and the groups in the order of their first items.
func groupBy[T any](items []T, key func(T) string) (groups [][]T) {
	index := map[string]int{}
	for _, item := range items {
		i, ok := index[key(item)]
		if !ok {
			i = len(groups)
			index[key(item)], groups = i, append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// verbatim adds lines that are meant to be pasted, which a wrap would break.
func (out *page) verbatim(lines string) {
	for line := range strings.Lines(lines) {
		*out = append(*out, "      "+Plain(strings.TrimSuffix(line, "\n")))
	}
}

// Diagnosis writes doctor's answer first, and then what it rests on.
func Diagnosis(w io.Writer, d api.Diagnosis) error {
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
