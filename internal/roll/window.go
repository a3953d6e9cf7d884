package roll

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/winddown-dev/winddown/internal/api/resource"
)

// window goes by the wall clock of its zone, so it is an hour longer or shorter when that is changed.
type window struct {
	days       [7]bool
	start, end time.Time // only the times of day count
	zone       *time.Location
}

// ParseWindow reads the text of --window, as in "Sat,Sun 02:00-05:00". [Parse] checks the parts.
func ParseWindow(text, zone string) (*resource.Window, error) {
	words := strings.Fields(text)
	if len(words) > 0 {
		if start, end, ok := strings.Cut(words[len(words)-1], "-"); ok && strings.Contains(start, ":") {
			return &resource.Window{Days: strings.Join(words[:len(words)-1], ""), Start: start, End: end, TimeZone: zone}, nil
		}
	}
	return nil, fmt.Errorf(`want days and times such as "Sat,Sun 02:00-05:00", found %q`, text)
}

func parseWindow(spec resource.Window) (*window, error) {
	var w window
	var err error
	if w.zone, err = time.LoadLocation(spec.TimeZone); err != nil || spec.TimeZone == "" || spec.TimeZone == "Local" {
		return nil, fmt.Errorf(`want a time zone such as "Europe/Berlin" or "UTC", found %q`, spec.TimeZone)
	}
	var endErr error
	w.start, err = time.Parse("15:04", spec.Start)
	w.end, endErr = time.Parse("15:04", spec.End)
	if errors.Join(err, endErr) != nil {
		return nil, fmt.Errorf(`want times of day from 00:00 to 23:59, found %q and %q`, spec.Start, spec.End)
	}
	for part := range strings.SplitSeq(cmp.Or(spec.Days, "Sun-Sat"), ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		from, to := weekday(first), weekday(last)
		if from < 0 || to < 0 {
			return nil, fmt.Errorf(`want days such as "Sat,Sun" or "Mon-Fri", found %q`, spec.Days)
		}
		for w.days[to] = true; from != to; from = (from + 1) % 7 {
			w.days[from] = true
		}
	}
	return &w, nil
}

// weekday takes a day's name or its first three letters. It returns -1 for anything else.
func weekday(name string) int {
	name = strings.TrimSpace(name)
	return slices.IndexFunc([]time.Weekday{0, 1, 2, 3, 4, 5, 6}, func(d time.Weekday) bool {
		return strings.EqualFold(name, d.String()) || strings.EqualFold(name, d.String()[:3])
	})
}

// opening is when the window opened if it is open now, and otherwise when it next will.
func (w *window) opening(now time.Time) time.Time {
	year, month, today := now.In(w.zone).Date()
	at := func(day int, clock time.Time) time.Time {
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, w.zone)
	}
	for day := today - 1; ; day++ {
		opens, closes := at(day, w.start), at(day, w.end)
		if !w.end.After(w.start) {
			closes = at(day+1, w.end)
		}
		if w.days[time.Date(year, month, day, 12, 0, 0, 0, time.UTC).Weekday()] && closes.After(now) {
			return opens
		}
	}
}

// spread returns when a roll would begin, and how many windows it needs if its last node begins after so long.
func (w *window) spread(now time.Time, last time.Duration) (start time.Time, windows int) {
	length := cmp.Or((w.end.Sub(w.start)+24*time.Hour)%(24*time.Hour), 24*time.Hour)
	if start = w.opening(now); now.After(start) {
		start, last = now.In(w.zone).Truncate(time.Second), last+now.Sub(start)
	}
	return start, int(last/length) + 1
}

// isOpen is always true without a window.
func (w *window) isOpen(now time.Time) bool { return w == nil || !w.opening(now).After(now) }
