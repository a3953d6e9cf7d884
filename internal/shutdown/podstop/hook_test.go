package podstop

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/internal/clock"
)

func TestAHookEndsWithItsStopUnlessThatStartsOver(t *testing.T) {
	for cause, want := range map[error]bool{context.Canceled: false, ErrStartOver: true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(time.Second, func() { cancel(cause) })
			finished := make(chan bool)
			err := runHook(ctx, func(ctx context.Context) error { finished <- clock.Sleep(ctx, time.Minute); return nil })
			assert.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, want, <-finished, cause)
		})
	}
}
