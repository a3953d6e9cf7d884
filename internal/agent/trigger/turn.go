package trigger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
)

const (
	// A claim that is not renewed lapses, so that a node which dies holds no other up.
	claimLasts, claimInterval = time.Minute, 15 * time.Second
	// attemptInterval is the least pause between two attempts. A slow check makes it longer.
	attemptInterval = 2 * time.Second
)

// Claims has the nodes' claims to the turn. See package kube.
type Claims interface {
	Rivals(ctx context.Context) ([]string, error)
	ClaimTurn(ctx context.Context, lasts time.Duration) error
	YieldTurn(ctx context.Context) error
}

// Turn has one node at a time find that it is safe to reboot, and stop its pods. Without
// that, all nodes could pass their checks at once, each counting on the others.
type Turn struct {
	Claims Claims
	// Check judges a reboot whose shutdown may take that much longer than the budget.
	Check func(ctx context.Context, moreTime time.Duration) (api.NodeCheck, error)
}

// Attempt is one try for the turn.
type Attempt struct {
	Check api.NodeCheck
	// Obstacle says why the node does not have the turn, and is empty if it has.
	Obstacle string
}

// ErrNoTurn matches the error of a node that is not safe to reboot, or was not in time.
var ErrNoTurn = errors.New("the node is left as it was")

// Await returns with the turn, which yield gives up, or with an error and nothing changed.
// It tells progress of each attempt.
func (t Turn) Await(ctx context.Context, deadline time.Time, progress func(Attempt)) (yield func(), _ error) {
	for first := true; ; first = false {
		began := time.Now()
		attempt, yield, err := t.attempt(ctx, max(0, time.Until(deadline)))
		if err != nil && (first || !began.Before(deadline)) { // a later error may be a control plane node taking its turn
			return nil, err
		} else if err == nil {
			progress(attempt)
		}
		switch {
		case yield != nil:
			return yield, nil
		case err == nil && !attempt.Check.Safe && !attempt.Check.MayPass:
			return nil, fmt.Errorf("a reboot is not safe, so %w (--force overrides)", ErrNoTurn)
		case !began.Before(deadline):
			return nil, fmt.Errorf("its turn did not come in time, so %w: %s", ErrNoTurn, attempt.Obstacle)
		}
		pause := max(attemptInterval, 10*time.Since(began))
		pause += rand.N(pause / 2) //nolint:gosec // it only keeps two nodes from colliding again
		if !clock.Sleep(ctx, min(pause, time.Until(deadline))) {
			return nil, ctx.Err()
		}
	}
}

// attempt looks once before it claims, so that a node which has to wait writes nothing.
// Only the second look counts: of two nodes that claim at once, at least one sees the other.
func (t Turn) attempt(ctx context.Context, moreTime time.Duration) (_ Attempt, yield func(), _ error) {
	attempt, err := t.look(ctx, moreTime)
	if err != nil || attempt.Obstacle != "" {
		return attempt, nil, err
	}
	if yield, err = t.Hold(ctx); err == nil {
		attempt, err = t.look(ctx, moreTime)
	}
	if err != nil || attempt.Obstacle != "" {
		yield()
		return attempt, nil, err
	}
	return attempt, yield, nil
}

// look checks last, so that the check sees all that an earlier turn has done.
func (t Turn) look(ctx context.Context, moreTime time.Duration) (attempt Attempt, _ error) {
	rivals, err := t.Claims.Rivals(ctx)
	if err == nil {
		attempt.Check, err = t.Check(ctx, moreTime)
	}
	if found := attempt.Check.Errors(); len(rivals) > 0 {
		attempt.Obstacle = "It is the turn of node " + api.Some(rivals) + "."
		attempt.Check.MayPass = !attempt.Check.Safe // that node's pods are on the move
	} else if len(found) > 0 && found[0].Pod == "" {
		attempt.Obstacle = found[0].Message
	} else if len(found) > 0 {
		attempt.Obstacle = fmt.Sprintf("%s/%s: %s", found[0].Namespace, found[0].Pod, found[0].Message)
	}
	return attempt, err
}

// Hold claims the turn until yield is called, whether or not ctx ends. yield comes with an
// error too, since a request that failed may have been carried out.
func (t Turn) Hold(ctx context.Context) (yield func(), _ error) {
	err := t.Claims.ClaimTurn(ctx, claimLasts)
	ctx = context.WithoutCancel(ctx)
	holding, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for clock.Sleep(holding, claimInterval) {
			_ = t.Claims.ClaimTurn(ctx, claimLasts) // all there is to do about a failure is to try again
		}
	})
	return func() {
		stop()
		renewer.Wait()
		_ = t.Claims.YieldTurn(ctx) // or else the claim lapses
	}, err
}
