package replace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/kube"
)

func TestAnOutageCostsAShutdownItsTimeOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, t0 := &patience{endless: func() bool { return false }}, time.Now()
		away := func() (bool, error) { return false, kube.ErrUnreachable }
		assert.ErrorIs(t, p.poll(t.Context(), away), kube.ErrUnreachable)
		assert.ErrorIs(t, p.poll(t.Context(), away), kube.ErrUnreachable)
		assert.Equal(t, outageTimeout, time.Since(t0))

		require.NoError(t, p.poll(t.Context(), func() (bool, error) { return true, nil }))
		assert.ErrorIs(t, p.poll(t.Context(), away), kube.ErrUnreachable)
		assert.Equal(t, 2*outageTimeout, time.Since(t0), "this outage is a new one")
	})
}

func TestAShutdownThatCanBeRefusedWaitsAnOutageOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, errNoTime)
		defer cancel()
		p := &patience{endless: func() bool { return true }}
		assert.ErrorIs(t, p.poll(ctx, func() (bool, error) { return false, kube.ErrUnreachable }), errNoTime)
	})
}
