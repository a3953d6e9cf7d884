package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/report"
)

// Text draws a plan or a finished report.
func Text(w io.Writer, doc report.Document) error {
	var out page
	if s := doc.Shutdown; s != nil {
		out.say(0, fmt.Sprintf("Shutdown of %s, set off by %s, budget %s", s.StartedAt.UTC().Format(time.RFC3339), s.Cause, s.BudgetSeconds))
		for _, step := range s.Steps {
			out.say(2, stepText(step))
		}
		out.blank()
	}
	pods := slices.Clone(doc.Pods)
	slices.SortStableFunc(pods, func(a, b report.Pod) int { return cmp.Compare(a.Wave, b.Wave) })
	waves := doc.Waves
	for _, p := range pods {
		for ; len(waves) > 0 && waves[0].Wave <= p.Wave; waves = waves[1:] {
			out.say(0, fmt.Sprintf("-- Wave %d (%s): %s to %s", waves[0].Wave, waves[0].Name, waves[0].Start, waves[0].End))
			out.blank()
		}
		out.pod(p, doc.Seconds)
		out.blank()
	}
	for _, f := range doc.Findings {
		out.finding(f)
	}
	out.summary(doc)
	return out.writeTo(w)
}

func (out *page) finding(f report.Finding) {
	subject := f.Namespace + "/" + f.Pod
	if f.Container != "" {
		subject += ", container " + f.Container
	}
	out.say(0, fmt.Sprintf("%s %s: %s (%s:%d)", f.Severity, f.ID, subject, f.File, f.Line))
	out.say(2, f.Message)
	out.say(2, f.Remedy)
	out.blank()
}

func (out *page) summary(doc report.Document) {
	text := fmt.Sprintf("%s in %s", count(len(doc.Pods), "pod"), doc.Seconds)
	switch {
	case doc.Kind == report.KindPlan:
		text = fmt.Sprintf("Plan for %s: %s", doc.Trigger, text)
	case doc.Shutdown != nil:
		text = fmt.Sprintf("Shutdown %s: %s (planned %s)", doc.Shutdown.Outcome, text, doc.Shutdown.PlannedSeconds)
	}
	text += ", " + count(doc.Killed(), "container") + " killed"
	if n := doc.LeftRunning(); n > 0 {
		text += fmt.Sprintf(", %d left running", n)
	}
	out.say(0, legend)
	out.say(0, text+".")
}
