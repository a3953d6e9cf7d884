package api

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sort"
)

const (
	// MaxExcerpt bounds an excerpt's text, which every watcher of Nodes has to hold.
	MaxExcerpt = 4 << 10
	// maxInflated bounds what a node can make a reader decode.
	maxInflated = 128 << 10
	// maxSeconds is beyond any shutdown, and keeps a time axis drawable.
	maxSeconds = 1e9
)

// Excerpt is as much of a shutdown's report as a Node has room for. Whoever reads one
// must not trust it, since a node writes what it likes.
type Excerpt struct {
	Summary
	// Gzip is the Document, as compressed JSON.
	Gzip []byte `json:"report"`
}

// ExcerptOf returns the text of an [Excerpt]. If doc is too large, the pods whose stop
// went best are omitted. The same doc gives the same text.
func ExcerptOf(doc Document) string {
	text, fits := excerptText(doc)
	if fits {
		return text
	}
	worstFirst := make([]int, len(doc.Pods))
	for i := range worstFirst {
		worstFirst[i] = i
	}
	slices.SortStableFunc(worstFirst, func(i, j int) int {
		a, b := doc.Pods[i], doc.Pods[j]
		return cmp.Or(cmp.Compare(trouble(b), trouble(a)), cmp.Compare(b.Seconds-b.StartAt, a.Seconds-a.StartAt))
	})
	// If not even the node's own steps fit, the summary goes alone.
	text = string(marshal(Excerpt{Summary: doc.Summary()}))
	sort.Search(len(doc.Pods), func(n int) bool {
		shorter, fits := excerptText(doc.only(worstFirst[:n]))
		if fits {
			text = shorter
		}
		return !fits
	})
	return text
}

func trouble(p Pod) int {
	switch {
	case slices.ContainsFunc(p.Containers, func(c Container) bool { return c.Killed || c.EndAt == nil }):
		return 2
	case slices.ContainsFunc(p.Containers, Container.HookFailed), slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Result == Failed }):
		return 1
	default:
		return 0
	}
}

// HookFailed reports whether c's preStop hook ended with an error.
func (c Container) HookFailed() bool { return c.PreStop != nil && c.PreStop.Error != "" }

// only keeps the pods at those indexes, with their findings and harm, and counts the others as
// omitted. The first harm of each kind is always kept.
func (d Document) only(indexes []int) Document {
	part, keys := d, map[string]bool{}
	part.Pods, part.Shutdown = []Pod{}, new(*d.Shutdown)
	for _, i := range slices.Sorted(slices.Values(indexes)) {
		part.Pods, keys[d.Pods[i].Key()] = append(part.Pods, d.Pods[i]), true
	}
	part.Findings = slices.DeleteFunc(slices.Clone(d.Findings), func(f Finding) bool { return f.Pod != "" && !keys[f.Namespace+"/"+f.Pod] })
	shown := map[HarmID]bool{}
	part.Shutdown.Harm = nil
	for _, h := range d.Shutdown.Harm {
		if !shown[h.ID] || keys[h.Namespace+"/"+h.Pod] {
			part.Shutdown.Harm, shown[h.ID] = append(part.Shutdown.Harm, h), true
		}
	}
	all := d.Tally()
	part.Shutdown.Omitted = Tally{all.Pods - len(part.Pods), all.Killed - part.Killed(), all.LeftRunning - part.LeftRunning()}
	return part
}

func excerptText(doc Document) (text string, fits bool) {
	plain := marshal(doc)
	if len(plain) > maxInflated {
		return "", false
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(plain) // a buffer does not fail
	_ = w.Close()
	text = string(marshal(Excerpt{doc.Summary(), packed.Bytes()}))
	return text, len(text) <= MaxExcerpt
}

func marshal[T Document | Excerpt](v T) []byte {
	data, _ := json.Marshal(v) // both are plain data
	return data
}

// ParseExcerpt reads what [ExcerptOf] wrote, without unpacking the report.
func ParseExcerpt(text string) (e Excerpt, _ error) {
	if len(text) > MaxExcerpt {
		return e, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), MaxExcerpt)
	} else if err := json.Unmarshal([]byte(text), &e); err != nil {
		return e, err
	} else if e.StartedAt.IsZero() {
		return e, errors.New("it has no startedAt")
	}
	return e, nil
}

// Document unpacks the report. It refuses one that could not be drawn.
func (e Excerpt) Document() (doc Document, _ error) {
	if len(e.Gzip) == 0 {
		return doc, errors.New("it has only a summary")
	}
	r, err := gzip.NewReader(bytes.NewReader(e.Gzip))
	if err != nil {
		return doc, err
	}
	plain, err := io.ReadAll(io.LimitReader(r, maxInflated+1))
	if err != nil {
		return doc, err
	} else if len(plain) > maxInflated {
		return doc, fmt.Errorf("it unpacks to more than %d bytes", maxInflated)
	} else if err := json.Unmarshal(plain, &doc); err != nil {
		return doc, err
	}
	return doc, doc.CheckShutdown()
}

// CheckShutdown says why d is not the report of a node's shutdown, with times that can be drawn.
func (d Document) CheckShutdown() error {
	if d.Kind != KindReport || d.Shutdown == nil {
		return errors.New("it is not the report of a node's shutdown")
	}
	times := []*Seconds{&d.Seconds}
	for _, p := range d.Pods {
		times = append(times, &p.StartAt, &p.Seconds)
		for _, c := range p.Containers {
			if c.Planned != nil {
				times = append(times, c.Planned.SignalAt, c.Planned.EndAt)
			}
		}
	}
	if slices.ContainsFunc(times, func(t *Seconds) bool { return t == nil || math.Abs(float64(*t)) > maxSeconds }) {
		return errors.New("one of its times is missing or out of range")
	}
	return nil
}
