package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
)

// Text draws a plan or a finished report in full.
func Text(w io.Writer, doc api.Document) error {
	return Detail{Timelines: true, Notes: true}.draw(w, doc)
}

func (detail Detail) draw(w io.Writer, doc api.Document) error {
	var out page
	if s := doc.Shutdown; s != nil {
		out.say(0, fmt.Sprintf("Shutdown of %s, started by %s, budget %s", s.StartedAt.UTC().Format(time.RFC3339), s.Cause, s.BudgetSeconds))
		for _, step := range s.Steps {
			out.say(2, stepText(step))
		}
		out.blank()
	}
	out.findingsIn(detail, doc.Findings)
	if nodes := nodesOf(doc); len(nodes) > 1 && doc.Waves != nil {
		for _, pods := range nodes {
			out.say(0, "== "+cmp.Or(pods[0].Node, "On no node"))
			out.blank()
			out.waves(doc, pods, func(api.Wave) string { return "" })
		}
	} else {
		out.waves(doc, doc.Pods, func(w api.Wave) string { return ": " + spanOf(w, doc) })
	}
	out.sizing(doc.Sizing)
	out.input(doc.Input)
	out.summary(doc)
	return out.writeTo(w)
}

// spanOf takes a wave's times for guesses from the first wave on that has one.
func spanOf(w api.Wave, doc api.Document) string {
	guessBefore := func(wave int) bool {
		return slices.ContainsFunc(doc.Pods, func(p api.Pod) bool { return p.Wave < wave && p.Assumed() })
	}
	return marked(w.Start, guessBefore(w.Wave)) + " to " + marked(w.End, guessBefore(w.Wave+1))
}

// nodesOf returns the pods of each node, if they were planned node by node.
func nodesOf(doc api.Document) [][]api.Pod {
	if doc.Kind != api.KindPlan || slices.ContainsFunc(doc.Pods, func(p api.Pod) bool { return p.Node == "" && len(p.Containers) > 0 }) {
		return nil
	}
	nodes := groupBy(doc.Pods, func(p api.Pod) string { return p.Node })
	slices.SortFunc(nodes, func(a, b []api.Pod) int { return cmp.Compare(a[0].Node, b[0].Node) })
	return nodes
}

// waves draws some of doc's pods, under the headings of their waves.
func (out *page) waves(doc api.Document, pods []api.Pod, span func(api.Wave) string) {
	waves := doc.Waves
	for _, p := range byWave(pods) {
		for ; len(waves) > 0 && waves[0].Wave <= p.Wave; waves = waves[1:] {
			if w := waves[0]; w.Wave == p.Wave || len(pods) == len(doc.Pods) {
				out.say(0, fmt.Sprintf("-- Wave %d (%s)%s", w.Wave, w.Name, span(w)))
				out.blank()
			}
		}
		out.pod(p, doc.Seconds)
		out.blank()
	}
}

func byWave(pods []api.Pod) []api.Pod {
	waves := map[int][]api.Pod{}
	for _, p := range pods {
		waves[p.Wave] = append(waves[p.Wave], p)
	}
	sorted := make([]api.Pod, 0, len(pods))
	for _, wave := range slices.Sorted(maps.Keys(waves)) {
		sorted = append(sorted, waves[wave]...)
	}
	return sorted
}

func (out *page) summary(doc api.Document) {
	if len(doc.Pods) > 0 {
		out.say(0, legend)
	}
	if doc.Shutdown != nil {
		for _, h := range doc.Shutdown.Harm {
			out.say(0, "HARM: "+h.Message)
		}
	}
	out.say(0, summaryOf(doc)+".")
	if ids := doc.KindsOfHarm(); len(ids) > 0 {
		out.say(0, "Harm: "+api.JoinHarm(ids))
	}
}

func summaryOf(doc api.Document) string {
	tally := doc.Tally()
	text := fmt.Sprintf("%s in %s", count(tally.Pods, "pod"), doc.Seconds)
	switch {
	case doc.Assumed():
		text = fmt.Sprintf("Plan for %s: %s in %s at worst. If the guesses hold: %s", doc.Trigger, count(tally.Pods, "pod"), doc.WorstCase(), doc.Seconds)
	case doc.Kind == api.KindPlan:
		text = fmt.Sprintf("Plan for %s: %s", doc.Trigger, text)
	case doc.Shutdown != nil:
		text = fmt.Sprintf("Shutdown %s: %s (planned %s)", doc.Shutdown.Outcome, text, doc.Shutdown.PlannedSeconds)
	}
	text += ", " + count(tally.Killed, "container") + " killed"
	if n := tally.LeftRunning; n > 0 {
		text += fmt.Sprintf(", %d left running", n)
	}
	if n := podsWithFailed(doc, api.Wait); n > 0 {
		text += ", " + count(n, "pod") + " not replaced in time"
	}
	if n := podsWithFailed(doc, api.Evict); n > 0 {
		text += ", " + count(n, "pod") + " stopped without an eviction"
	}
	return text
}

func podsWithFailed(doc api.Document, phase api.Phase) (n int) {
	for _, p := range doc.Pods {
		if p.State == api.Stopped && api.ResultOf(p.Steps, phase) == api.Failed {
			n++
		}
	}
	return n
}
