package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/winddown-dev/winddown/internal/api"
)

// Live draws a stop as it happens, from successive reports of it. A pod's
// timeline is printed for good once it is over. Until then a terminal shows it
// growing, and anything else gets a line for each event.
type Live struct {
	screen
	said map[string]bool
}

// NewLive returns a Live for a terminal of that many rows, or for a plain
// stream if rows is 0.
func NewLive(w io.Writer, rows int) *Live {
	return &Live{screen{w: w, rows: rows}, map[string]bool{}}
}

// Update draws what is new in doc.
func (l *Live) Update(doc api.Document) error { return l.draw(doc, false) }

// Finish draws what is left, and a summary.
func (l *Live) Finish(doc api.Document) error { return l.draw(doc, true) }

func (l *Live) draw(doc api.Document, last bool) error {
	var settled, growing page
	for _, e := range l.news(doc) {
		settled.wrap(0, 10, fmt.Sprintf("%6s  %s", e.at, e.text))
	}
	for _, p := range doc.Pods {
		over := last || p.State == api.Stopped || p.State == api.LeftRunning
		switch {
		case over && l.first("pod "+p.Key()+p.UID):
			settled.blank()
			settled.pod(p, doc.Seconds)
			settled.blank()
		case !over && p.State == api.Stopping && l.rows > 0:
			growing.pod(p, doc.Seconds)
		}
	}
	if last {
		settled.summary(doc)
	}
	settled = slices.CompactFunc(settled, func(a, b string) bool { return a == "" && b == "" })
	return l.show(settled, growing)
}

func (l *Live) first(key string) bool {
	said := l.said[key]
	l.said[key] = true
	return !said
}

type news struct {
	at   api.Seconds
	text string
}

// news returns what has not been said yet, in order of time.
func (l *Live) news(doc api.Document) []news {
	var all []news
	add := func(at *api.Seconds, text string) {
		if at != nil && l.first(text) {
			all = append(all, news{*at, text})
		}
	}
	if doc.Shutdown != nil {
		for _, s := range doc.Shutdown.Steps {
			add(&s.At, stepText(s))
		}
	}
	for _, w := range doc.Waves {
		add(&w.Start, fmt.Sprintf("wave %d (%s) begins", w.Wave, w.Name))
	}
	for _, p := range doc.Pods {
		for _, s := range p.Steps {
			if slices.Contains([]api.Phase{api.Evict, api.Wait, api.Order, api.Handover, api.Withdraw}, s.Phase) || p.ByKubelet {
				add(&s.At, p.Key()+": "+stepText(s))
			}
		}
		if l.rows > 0 {
			continue
		}
		for _, c := range inStopOrder(p.Containers) {
			if c.PreStop != nil {
				add(&c.PreStop.Start, p.Key()+": "+c.Name+" runs preStop")
			}
			add(c.SignalAt, p.Key()+": "+c.Name+" is signalled")
			if c.Killed {
				add(c.EndAt, p.Key()+": "+c.Name+" is killed")
			} else {
				add(c.EndAt, p.Key()+": "+c.Name+" exits")
			}
		}
	}
	slices.SortStableFunc(all, func(a, b news) int { return cmp.Compare(a.at, b.at) })
	return all
}
