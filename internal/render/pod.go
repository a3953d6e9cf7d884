package render

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/winddown-dev/winddown/internal/api"
)

const (
	nameWidth = 18
	barWidth  = 42
	legend    = "# preStop   . waiting   = stopping   | exit   X SIGKILL   ? rests on a guess"
)

// axis maps a pod's time onto the columns of a bar.
type axis struct{ from, to api.Seconds }

func (a axis) column(t api.Seconds) int {
	if a.to <= a.from {
		return 0
	}
	return max(0, min(barWidth-1, int(math.Round(float64((t-a.from)/(a.to-a.from))*(barWidth-1)))))
}

// bar draws t. What has not ended is drawn up to now.
func (a axis) bar(t api.Times, start, now api.Seconds) string {
	cells := bytes.Repeat([]byte{' '}, barWidth)
	end := cmp.Or(t.EndAt, &now)
	fill := func(glyph byte, from, to api.Seconds) {
		for i := a.column(from); i < a.column(to); i++ {
			cells[i] = glyph
		}
	}
	fill('.', start, *end)
	if t.SignalAt != nil {
		fill('=', *t.SignalAt, *end)
	}
	if t.PreStop != nil {
		fill('#', t.PreStop.Start, *cmp.Or(t.PreStop.End, end))
		cells[a.column(t.PreStop.Start)] = '#' // however short
	}
	switch {
	case t.Killed:
		cells[a.column(*end)] = 'X'
	case t.EndAt != nil:
		cells[a.column(*end)] = '|'
	}
	return string(cells)
}

// pod draws p's timeline. now matters only while p is stopping.
func (out *page) pod(p api.Pod, now api.Seconds) {
	out.say(0, heading(p))
	if p.State != api.Stopping {
		now = p.Seconds
	}
	if p.State == "" && len(p.Containers) > 1 && !slices.ContainsFunc(p.Containers, func(c api.Container) bool { return c.EndAt == nil }) {
		out.say(2, "order: "+orderOf(p))
	}
	if onlyGuesses(p) {
		c := p.Containers[0]
		out.say(2, fmt.Sprintf("signalled at %s; how long it then takes to exit is not known", marked(*c.SignalAt, c.SignalAssumed)))
	} else if slices.ContainsFunc(p.Containers, begun) {
		out.bars(p, now)
	}
	for _, c := range inStopOrder(p.Containers) {
		if c.Why != "" {
			out.say(2, c.Name+": "+c.Why)
		}
	}
	for _, text := range waitsText(p) {
		out.say(2, text)
	}
	if text := pathsText(p); text != "" {
		out.say(2, text)
	}
	if p.Unordered {
		out.say(2, "unordered: no spec was known, so sidecars could not be told apart")
	}
	if p.ByKubelet && p.State == api.Stopped {
		out.say(2, "stopped by the kubelet, whose hooks and signals the runtime does not show")
	}
	for _, step := range p.Steps {
		out.say(2, stepText(step))
	}
}

// orderOf puts a container after the others only if it waits until they have ended.
func orderOf(p api.Pod) string {
	var steps [][]string
	var lastEnd api.Seconds
	for _, c := range inStopOrder(p.Containers) {
		if len(steps) == 0 || (len(c.WaitsFor) > 0 && *c.SignalAt >= lastEnd) {
			steps = append(steps, nil)
		}
		steps[len(steps)-1], lastEnd = append(steps[len(steps)-1], c.Name), max(lastEnd, *c.EndAt)
	}
	texts := make([]string, len(steps))
	for i, names := range steps {
		if texts[i] = strings.Join(names, " and "); len(names) > 1 {
			texts[i] += " side by side"
		}
	}
	return strings.Join(texts, ", then ")
}

// plainGuess is the exit time of a container that gives no hint of it.
const plainGuess = "1s"

// onlyGuesses reports whether a timeline would show nothing but assumed exit times.
func onlyGuesses(p api.Pod) bool {
	return p.Assumed() && !slices.ContainsFunc(p.Containers, func(c api.Container) bool {
		return !c.Assumed || c.PreStop != nil || c.Killed || len(c.WaitsFor) > 0 || (*c.EndAt-*c.SignalAt).String() != plainGuess
	})
}

// waitsText says whom p waits for. In a report, its steps tell of its eviction.
func waitsText(p api.Pod) (lines []string) {
	add := func(holds bool, text string) {
		if holds {
			lines = append(lines, text)
		}
	}
	planned, services := p.State == "", "Service "+api.Some(p.LastOf)
	add(planned && p.DisruptionBudget != "", "waits for the consent of disruption budget "+p.DisruptionBudget+" (not counted above)")
	add(planned && p.Replace != "" && len(p.LastOf) == 0, "is evicted at the start, so that its replacement starts at once")
	add(planned && p.Replace != "" && len(p.LastOf) > 0, "is evicted at the start, and serves until "+services+" has a ready endpoint on another node (not counted above)")
	add(planned && p.WhyNotFirst != "", services+" is interrupted, as "+p.WhyNotFirst)
	add(p.AfterVolumes, "stops after every pod with a volume has stopped and been unmounted")
	add(len(p.WaitsFor) > 0, "stops after "+api.Some(p.WaitsFor))
	return lines
}

// pathsText says nothing where CRI was the only path to choose from.
func pathsText(p api.Pod) string {
	var direct, parts []string
	for _, c := range inStopOrder(p.Containers) {
		if c.SignalPath == api.Direct {
			direct = append(direct, c.Name)
		} else if c.WhyCRI != "" {
			parts = append(parts, fmt.Sprintf("%s over CRI (%s)", c.Name, c.WhyCRI))
		}
	}
	if len(direct) > 0 {
		parts = slices.Insert(parts, 0, strings.Join(direct, ", ")+" directly")
	}
	if len(parts) == 0 {
		return ""
	}
	return "signalled: " + strings.Join(parts, "; ")
}

func begun(c api.Container) bool { return c.PreStop != nil || c.SignalAt != nil || c.EndAt != nil }

func (out *page) bars(p api.Pod, now api.Seconds) {
	a := axis{p.StartAt, now}
	for _, c := range p.Containers {
		if p.State == api.Stopping && c.Planned != nil {
			a.to = max(a.to, *c.Planned.EndAt)
		}
	}
	row := func(name, bar, signal, end string) {
		out.say(2, fmt.Sprintf("%-*s %-*s %8s%8s", nameWidth, name, barWidth, bar, signal, end))
	}
	from := a.from.String()
	row("", fmt.Sprintf("%s%*s", from, barWidth-len(from), marked(a.to, p.Assumed())), "signal ", "end ")
	for _, c := range inStopOrder(p.Containers) {
		row(clip(c.Name, nameWidth), a.bar(c.Times, p.StartAt, now), moment(c.SignalAt)+guess(c.SignalAssumed), moment(c.EndAt)+guess(c.EndAssumed))
		if c.Planned != nil && p.State != api.Stopping {
			row("", fmt.Sprintf("%*s", barWidth, "planned"), moment(c.Planned.SignalAt)+" ", moment(c.Planned.EndAt)+guess(c.Assumed))
		}
	}
}

func heading(p api.Pod) string {
	grace := fmt.Sprintf("grace %ds", p.GracePeriodSeconds)
	switch {
	case len(p.Containers) == 0:
		return p.Key() + ": nothing is running"
	case p.Assumed():
		return fmt.Sprintf("%s: stops by %s at worst (%s)", p.Key(), p.WorstCaseSeconds, grace)
	case p.State == "":
		return fmt.Sprintf("%s: stops by %s (%s, worst case %s)", p.Key(), p.Seconds, grace, p.WorstCaseSeconds)
	case p.State == api.Stopped:
		return fmt.Sprintf("%s: stopped at %s (%s)", p.Key(), p.Seconds, grace)
	default:
		return fmt.Sprintf("%s: %s (%s)", p.Key(), strings.ReplaceAll(string(p.State), "-", " "), grace)
	}
}

// inStopOrder lists containers as they get their signals: sidecars last, and backwards.
func inStopOrder(containers []api.Container) []api.Container {
	var others, sidecars []api.Container
	for _, c := range containers {
		if c.Role == "sidecar" {
			sidecars = append(sidecars, c)
		} else {
			others = append(others, c)
		}
	}
	slices.Reverse(sidecars)
	return append(others, sidecars...)
}

func moment(t *api.Seconds) string {
	switch {
	case t == nil:
		return "-"
	case *t >= 1e4: // seconds would not fit the column
		return fmt.Sprintf("%.0fh", *t/3600)
	default:
		return t.String()
	}
}

// marked puts a question mark after a time that depends on a guess.
func marked(t api.Seconds, assumed bool) string {
	return moment(&t) + strings.TrimSpace(guess(assumed))
}

func guess(assumed bool) string {
	if assumed {
		return "?"
	}
	return " "
}

func stepText(s api.Step) string {
	text := string(s.Phase)
	if s.Result != api.Done || s.Detail == "" {
		text += " " + string(s.Result)
	}
	if s.Result == api.Waiting {
		return "waits " + s.Detail
	}
	if s.Detail != "" {
		text += ": " + s.Detail
	}
	return text
}
