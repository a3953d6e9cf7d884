package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
)

// fleet has the claims of all nodes. Each call takes a while, so that nodes overlap.
type fleet struct {
	mu     sync.Mutex
	claims map[string]time.Time
	writes int
}

type member struct {
	*fleet
	name string
}

func (m member) call(f func()) error {
	time.Sleep(20 * time.Millisecond)
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
	return nil
}

func (m member) ClaimTurn(_ context.Context, lasts time.Duration) error {
	return m.call(func() { m.claims[m.name] = time.Now().Add(lasts); m.writes++ })
}

func (m member) YieldTurn(context.Context) error { return m.call(func() { delete(m.claims, m.name) }) }

func (m member) Rivals(context.Context) (rivals []string, _ error) {
	err := m.call(func() {
		for name, until := range m.claims {
			if name != m.name && until.After(time.Now()) {
				rivals = append(rivals, name)
			}
		}
	})
	return rivals, err
}

func (f *fleet) turn(name string, check func() (api.NodeCheck, error)) Turn {
	return Turn{member{f, name}, func(context.Context, time.Duration) (api.NodeCheck, error) { return check() }}
}

func safe() (api.NodeCheck, error) { return api.NodeCheck{Safe: true}, nil }

func unsafe(mayPass bool) (api.NodeCheck, error) {
	return api.NodeCheck{MayPass: mayPass, Findings: []api.Finding{{Severity: api.Error, Namespace: "shop", Pod: "db-0", Message: "No."}}}, nil
}

func TestNodesThatAskAtOnceEachGetTheTurnAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{claims: map[string]time.Time{}}
		var stopping atomic.Int32
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				yield, err := f.turn(fmt.Sprint("n", i), safe).Await(t.Context(), time.Now().Add(2*time.Hour), func(Attempt) {})
				require.NoError(t, err)
				assert.EqualValues(t, 1, stopping.Add(1))
				time.Sleep(2 * claimLasts)
				stopping.Add(-1)
				yield()
			})
		}
		wg.Wait()
		assert.Empty(t, f.claims)
	})
}

func TestATurnIsAwaitedOnlyWhileItMayCome(t *testing.T) {
	down := errors.New("no API server")
	for name, tt := range map[string]struct {
		check       func(since time.Duration) (api.NodeCheck, error)
		err         error
		least, most time.Duration
	}{
		"it would break for good": {func(time.Duration) (api.NodeCheck, error) { return unsafe(false) }, ErrNoTurn, 0, time.Second},
		"it does not come":        {func(time.Duration) (api.NodeCheck, error) { return unsafe(true) }, ErrNoTurn, 600 * time.Second, 601 * time.Second},
		"it cannot tell":          {func(time.Duration) (api.NodeCheck, error) { return api.NodeCheck{}, down }, down, 0, time.Second},
		"it comes after an outage of the API server": {func(since time.Duration) (api.NodeCheck, error) {
			if since < time.Minute {
				return unsafe(true)
			} else if since < 2*time.Minute {
				return api.NodeCheck{}, down
			}
			return safe()
		}, nil, 120 * time.Second, 124 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, t0 := &fleet{claims: map[string]time.Time{}}, time.Now()
				turn := f.turn("n1", func() (api.NodeCheck, error) { return tt.check(time.Since(t0)) })
				yield, err := turn.Await(t.Context(), t0.Add(10*time.Minute), func(Attempt) {})
				assert.WithinRange(t, time.Now(), t0.Add(tt.least), t0.Add(tt.most))
				if assert.ErrorIs(t, err, tt.err); err == nil {
					yield()
				} else {
					assert.Zero(t, f.writes, "the node is left as it was")
				}
			})
		})
	}
}

func TestTheClaimOfADeadNodeLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{claims: map[string]time.Time{"dead": time.Now().Add(claimLasts)}}
		var first string
		yield, err := f.turn("n1", safe).Await(t.Context(), time.Now().Add(2*claimLasts), func(a Attempt) { first = cmp.Or(first, a.Obstacle) })
		require.NoError(t, err)
		yield()
		assert.Equal(t, "It is the turn of node dead.", first)
	})
}
