package systemd

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Infinity is the time span "infinity", and any that a Duration cannot hold.
const Infinity = time.Duration(math.MaxInt64)

const day = 24 * time.Hour

var units = map[time.Duration][]string{
	time.Microsecond:     {"usec", "us", "µs", "μs"},
	time.Millisecond:     {"msec", "ms"},
	time.Second:          {"seconds", "second", "sec", "s", ""},
	time.Minute:          {"minutes", "minute", "min", "m"},
	time.Hour:            {"hours", "hour", "hr", "h"},
	day:                  {"days", "day", "d"},
	7 * day:              {"weeks", "week", "w"},
	36525 * (day / 1200): {"months", "month", "M"},
	36525 * (day / 100):  {"years", "year", "y"},
}

var spanTerm = regexp.MustCompile(`^(\+?\d+(?:\.\d+)?|\.\d+)(\s*)(\pL*)\s*`)

// parseTimeSpan reads the syntax of systemd.time(7), as in "1min 30s".
func parseTimeSpan(text string) (time.Duration, bool) {
	if text == "infinity" || text == "" {
		return Infinity, text != ""
	}
	var sum float64
	for text != "" {
		m := spanTerm.FindStringSubmatch(text)
		if m == nil || (m[1] == m[0] && m[0] != text) { // "1.2.3" is not two numbers
			return 0, false
		}
		number, _ := strconv.ParseFloat(m[1], 64) // too large a one is infinite
		known := false
		for unit, names := range units {
			if slices.Contains(names, m[3]) {
				sum, known = sum+number*float64(unit), true
			}
		}
		if !known {
			return 0, false
		}
		text = strings.TrimPrefix(text, m[0])
	}
	if sum >= float64(Infinity) {
		return Infinity, true
	}
	return time.Duration(math.Round(sum)), true
}
