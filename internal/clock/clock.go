// Package clock waits, and tells the time in a way that no setting of the wall clock
// disturbs.
//
// It touches only /proc/uptime, which it reads.
package clock

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"
)

// Sleep is false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Nudge wakes whoever waits on c, which has room for one, and never blocks.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Uptime reads a clock that nobody sets, and that all processes of a boot share.
// It is 0 without /proc, where there is no node to shut down either.
func Uptime() time.Duration {
	text, _ := os.ReadFile("/proc/uptime")
	field, _, _ := strings.Cut(string(text), " ")
	seconds, _ := strconv.ParseFloat(field, 64)
	return time.Duration(seconds * float64(time.Second))
}
