package render

import (
	"bufio"
	"cmp"
	_ "embed"
	"errors"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/winddown-dev/winddown/internal/api"
)

//go:embed page.html
var pageHTML string

//go:embed roll.html
var rollHTML string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"subject": subjectOf, "step": stepText, "moment": moment, "count": count, "budget": budgetOf, "caveats": caveats,
		"kubelet": kubeletOf, "notes": inputNotes, "span": spanOf, "long": func(s api.Seconds) string { return Span(s.Duration()) },
		"prose": func(remedy string) string { prose, _, _ := strings.Cut(remedy, "\n"); return prose },
		"paste": func(remedy string) string { _, paste, _ := strings.Cut(remedy, "\n"); return paste },
	}).Parse(pageHTML + rollHTML))
})

// mostUnfolded is the most pods that are all shown with their containers.
const mostUnfolded = 8

type htmlPage struct {
	Title    string
	Sections []htmlSection
	Findings []api.Finding
	Sizing   *api.Sizing
}

type htmlSection struct {
	api.Document
	Summary string
	Ticks   []htmlMark
	Groups  []htmlGroup
}

type htmlGroup struct {
	Wave *api.Wave
	Pods []htmlPod
}

// htmlPod has its containers twice: on the page's axis, and on one of its own.
type htmlPod struct {
	api.Pod
	Heading       string
	Open, Trouble bool
	Lanes         [][]htmlMark
	Ticks         []htmlMark
	Rows          []htmlRow
}

type htmlRow struct {
	api.Container
	Marks []htmlMark
}

// htmlMark is placed in percent of an axis.
type htmlMark struct {
	Class, Label string
	Left, Width  float64
}

// HTML writes a page that needs no other file and runs no script. It draws docs
// on one time axis.
func HTML(w io.Writer, findings []api.Finding, sizing *api.Sizing, docs ...api.Document) error {
	page := htmlPage{Title: "How these pods will stop", Findings: findings, Sizing: sizing}
	var whole axis
	for _, doc := range docs {
		whole.to = max(whole.to, doc.Seconds)
		if doc.Kind == api.KindReport {
			page.Title = "How these pods stopped"
		}
	}
	for _, doc := range docs {
		page.Sections = append(page.Sections, sectionOf(doc, whole, len(doc.Pods)*len(docs) <= mostUnfolded))
	}
	buffered := bufio.NewWriter(w)
	return errors.Join(pageTemplate().Execute(buffered, page), buffered.Flush())
}

func sectionOf(doc api.Document, whole axis, open bool) htmlSection {
	s := htmlSection{Document: doc, Summary: summaryOf(doc), Ticks: whole.ticks()}
	for _, p := range byWave(doc.Pods) {
		var wave *api.Wave
		if i := slices.IndexFunc(doc.Waves, func(w api.Wave) bool { return w.Wave == p.Wave }); i >= 0 {
			wave = &doc.Waves[i]
		}
		if len(s.Groups) == 0 || s.Groups[len(s.Groups)-1].Wave != wave {
			s.Groups = append(s.Groups, htmlGroup{Wave: wave})
		}
		group := &s.Groups[len(s.Groups)-1]
		group.Pods = append(group.Pods, podOf(p, whole, open))
	}
	return s
}

func podOf(p api.Pod, whole axis, open bool) htmlPod {
	own := axis{p.StartAt, p.Seconds}
	for _, c := range p.Containers {
		if c.Planned != nil {
			own = axis{min(own.from, *c.Planned.SignalAt), max(own.to, *c.Planned.EndAt)}
		}
	}
	h := htmlPod{Pod: p, Heading: strings.TrimPrefix(heading(p), p.Key()+": "), Open: open, Ticks: own.ticks()}
	for _, c := range inStopOrder(p.Containers) {
		row := htmlRow{c, own.marks(c, p)}
		if c.Planned != nil {
			row.Marks = append(row.Marks, own.mark("planned", *c.Planned.SignalAt, *c.Planned.EndAt))
		}
		h.Lanes, h.Rows = append(h.Lanes, whole.marks(c, p)), append(h.Rows, row)
		h.Trouble = h.Trouble || c.Killed || c.EndAt == nil
	}
	return h
}

func (a axis) percent(t api.Seconds) float64 {
	if a.to <= a.from {
		return 0
	}
	return math.Round(10000*float64(max(0, min(1, (t-a.from)/(a.to-a.from))))) / 100
}

func (a axis) mark(class string, from, to api.Seconds) htmlMark {
	return htmlMark{Class: class, Left: a.percent(from), Width: math.Round(100*(a.percent(to)-a.percent(from))) / 100}
}

func (a axis) marks(c api.Container, p api.Pod) (marks []htmlMark) {
	if !begun(c) {
		return nil
	}
	idle, end := p.StartAt, *cmp.Or(c.EndAt, &p.Seconds)
	if c.PreStop != nil {
		idle = *cmp.Or(c.PreStop.End, &end)
		marks = append(marks, a.mark("hook", c.PreStop.Start, idle))
	}
	if signal := *cmp.Or(c.SignalAt, &end); signal > idle {
		marks = append(marks, a.mark("wait", idle, signal))
	}
	if c.SignalAt != nil {
		marks = append(marks, a.mark("stop", *c.SignalAt, end))
	}
	if c.Killed {
		marks = append(marks, a.mark("kill", end, end))
	}
	return marks
}

// ticks are at most nine, at round times.
func (a axis) ticks() (ticks []htmlMark) {
	step := 0.1
	for i := 0; float64(a.to-a.from)/step > 8; i++ {
		step *= []float64{2, 2.5, 2}[i%3]
	}
	for n := max(0, math.Ceil(float64(a.from)/step-1e-6)); n*step <= float64(a.to)+1e-6; n++ {
		at := api.Seconds(n * step)
		ticks = append(ticks, htmlMark{Label: moment(&at), Left: a.percent(at)})
	}
	return ticks
}
