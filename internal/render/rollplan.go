package render

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
)

// mostNamed is the largest round whose nodes are all named in text.
const mostNamed = 20

// RollPlan writes the time first, then the rounds, and then the nodes that would be passed over.
func RollPlan(w io.Writer, p api.RollPlan) error {
	var out page
	for _, sentence := range outlineOf(p) {
		out.wrap(0, 0, sentence)
	}
	if len(p.Rounds) > 0 {
		out.blank()
		out.say(0, "ROUND  BEGINS    ENDS      NODES")
	}
	for i, round := range roundsOf(p) {
		names := strings.Join(p.Rounds[i], ", ")
		if len(p.Rounds[i]) > mostNamed {
			names = api.Some(p.Rounds[i])
		}
		out.wrap(0, 27, fmt.Sprintf("%-5d  %-8s  %-8s  %s", i+1, Span(round.Nodes[0].StartAt.Duration()), Span(round.EndAt.Duration()), names))
	}
	for _, group := range groupBy(p.Skipped, func(s api.SkippedNode) string { return fmt.Sprint(s.Findings) }) {
		var names []string
		for _, s := range group {
			names = append(names, s.Name)
		}
		out.blank()
		noun := "Node "
		if len(names) > 1 {
			noun = "Nodes "
		}
		out.say(0, noun+api.Some(names)+" would be passed over:")
		out.findings(group[0].Findings)
		out = out[:len(out)-1]
	}
	if len(p.Guesses) > 0 {
		out.blank()
	}
	for _, guess := range p.Guesses {
		out.wrap(0, 0, guess)
	}
	return out.writeTo(w)
}

func outlineOf(p api.RollPlan) (sentences []string) {
	if p.AsInstalled {
		sentences = append(sentences, "This forecast is as if winddown were installed, with its controller.")
	}
	switch {
	case len(p.Nodes) > 0:
		sentences = append(sentences, fmt.Sprintf("Rebooting %s takes about %s, in %s of at most %d.", count(len(p.Nodes), "node"), Span(p.Seconds.Duration()), count(len(p.Rounds), "round"), p.Limit))
	case len(p.Skipped) == 0:
		sentences = append(sentences, "No node asks for a reboot.")
	}
	if len(p.Skipped) > 0 {
		sentences = append(sentences, count(len(p.Skipped), "node")+" would be passed over.")
	}
	if p.Windows > 0 {
		sentences = append(sentences, fmt.Sprintf("It needs %s, from %s on.", count(p.Windows, "window"), p.StartsAt.Format("Monday, 2 January, 15:04 MST")))
	}
	return sentences
}

type plannedRound struct {
	Nodes []plannedNode
	EndAt api.Seconds
}

type plannedNode struct {
	api.PlannedNode
	Marks []htmlMark
}

func roundsOf(p api.RollPlan) []plannedRound {
	rounds, whole := make([]plannedRound, len(p.Rounds)), axis{to: p.Seconds}
	for _, n := range p.Nodes {
		r := &rounds[n.Round-1]
		r.Nodes, r.EndAt = append(r.Nodes, plannedNode{n, []htmlMark{whole.mark("hook", n.StartAt, n.DownAt), whole.mark("stop", n.DownAt, n.EndAt)}}), max(r.EndAt, n.EndAt)
	}
	return rounds
}

// RollPlanHTML writes a page with a bar for each node, which needs no other file and runs no script.
func RollPlanHTML(w io.Writer, p api.RollPlan) error {
	whole, step := axis{to: p.Seconds}, time.Minute*time.Duration(math.Ceil(p.Seconds.Duration().Minutes()/8))
	if step > 5*time.Minute {
		step = (step + 5*time.Minute).Truncate(5 * time.Minute)
	}
	var ticks []htmlMark
	for at := time.Duration(0); step > 0 && at <= p.Seconds.Duration(); at += step {
		ticks = append(ticks, htmlMark{Label: Span(at), Left: whole.percent(api.SecondsOf(at))})
	}
	buffered := bufio.NewWriter(w)
	return errors.Join(pageTemplate().ExecuteTemplate(buffered, "roll", struct {
		api.RollPlan
		Title, Outline string
		Ticks          []htmlMark
		Planned        []plannedRound
	}{p, "How this roll will go", strings.Join(outlineOf(p), " "), ticks, roundsOf(p)}), buffered.Flush())
}
