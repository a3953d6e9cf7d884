package replace

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/kube"
)

const (
	pollInterval = 250 * time.Millisecond
	// outageTimeout is how long all waits together outlast an API server that has gone.
	outageTimeout = 3 * time.Second
	// troubleTimeout is how long one wait outlasts errors that tend to pass.
	troubleTimeout = 10 * time.Second
)

// patience knows since when the API server has been away, so that an outage costs a
// shutdown its time only once.
type patience struct {
	// endless says whether the shutdown can be refused, and so had better wait than guess.
	endless func() bool

	mu        sync.Mutex
	awaySince time.Time
}

// lastsThrough notes the result of a call, and reports whether it is an outage that is still brief.
func (p *patience) lastsThrough(err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !errors.Is(err, kube.ErrUnreachable) {
		p.awaySince = time.Time{}
	} else if p.awaySince.IsZero() {
		p.awaySince = time.Now()
	}
	return !p.awaySince.IsZero() && (time.Since(p.awaySince) < outageTimeout || p.endless())
}

// poll calls check until that returns true or an error that lasts. It ends with the cause
// of ctx's end.
func (p *patience) poll(ctx context.Context, check func() (bool, error)) error {
	for untroubled := time.Now(); ; {
		done, err := check()
		switch {
		case ctx.Err() != nil && errors.Is(err, kube.ErrUnreachable): // it was cut short
		case p.lastsThrough(err), kube.IsPassing(err) && (time.Since(untroubled) < troubleTimeout || p.endless()):
		case done || err != nil:
			return err
		default:
			untroubled = time.Now()
		}
		if !clock.Sleep(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
}
