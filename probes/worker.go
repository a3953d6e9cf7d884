package probes

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// attempts is how often a probe that cannot be carried out is tried before
// that round is discarded.
const attempts = 3

var errNoResult = errors.New("no result yet")

// repeat runs p until ctx ends or report returns false. The container starts
// out failing. report gets each result that agrees with the state so reached.
func (t Target) repeat(ctx context.Context, p *corev1.Probe, startedAt time.Time, report func(error) bool) {
	next := time.After(time.Until(startedAt.Add(time.Duration(p.InitialDelaySeconds) * time.Second)))
	period := time.Duration(cmp.Or(max(0, p.PeriodSeconds), 10)) * time.Second
	var passing, lastPassed bool
	var streak int32
	for {
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
		// Rounding has the probes of a second share one wake-up, and keeps each one's period.
		next = time.After(time.Until(time.Now().Add(period).Round(time.Second)))

		err := t.Probe(ctx, p)
		for n := 1; n < attempts && errors.Is(err, errNotRun); n++ {
			err = t.Probe(ctx, p)
		}
		if ctx.Err() != nil {
			return
		}
		if !errors.Is(err, errNotRun) {
			if passed := err == nil; passed != lastPassed {
				lastPassed, streak = passed, 0
			}
			streak++
			if lastPassed && streak >= p.SuccessThreshold {
				passing = true
			} else if !lastPassed && streak >= cmp.Or(p.FailureThreshold, 3) {
				passing = false
			}
		}
		if passing == (err == nil) && !report(err) {
			return
		}
	}
}
