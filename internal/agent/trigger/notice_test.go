package trigger

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

type noticeFunc func() (time.Time, error)

func (f noticeFunc) Deadline(context.Context) (time.Time, error) { return f() }

func TestANoticeStartsOneShutdownWhenOnlyTheBudgetIsLeft(t *testing.T) {
	const s = time.Second
	for name, tt := range map[string]struct {
		// The notice is out from 10 s until withdrawn, and the service is down from silent on.
		deadline, withdrawn, silent, mayEnforce time.Duration
		wantBudget                              time.Duration
	}{
		"30 s of notice":              {40 * s, time.Hour, time.Hour, 0, 30 * s},
		"15 minutes of notice":        {910 * s, time.Hour, time.Hour, 0, 120 * s},
		"the service then goes quiet": {910 * s, time.Hour, 20 * s, 0, 120 * s},
		"it may not begin at once":    {40 * s, time.Hour, time.Hour, 15 * s, 25 * s},
		"it is withdrawn":             {910 * s, 20 * s, time.Hour, 0, 0},
		"its time has passed":         {5 * s, time.Hour, time.Hour, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n, t0 := newNode(), time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
				defer cancel()
				notice := Notice{Shutdowns: n, Budget: 2 * time.Minute, Checked: func(error) {}}
				notice.Cloud = noticeFunc(func() (time.Time, error) {
					if now := time.Since(t0); now >= tt.silent {
						return time.Time{}, errors.New("no answer")
					} else if now < 10*s || now >= tt.withdrawn {
						return time.Time{}, nil
					}
					return t0.Add(tt.deadline), nil
				})
				notice.MayEnforce = func(context.Context) error {
					return map[bool]error{true: ErrKubeletEnforces}[time.Since(t0) < tt.mayEnforce]
				}
				notice.Run(ctx)
				var want []shutdown.Trigger
				if tt.wantBudget > 0 {
					want = append(want, shutdown.Trigger{Cause: api.Notice, Budget: tt.wantBudget, Hard: true, Hold: tt.wantBudget + Hold})
				}
				assert.Equal(t, want, n.requests)
			})
		})
	}
}

type approver struct {
	noticeFunc
	approve func()
}

func (approver) MayApprove() bool                { return true }
func (a approver) Approve(context.Context) error { a.approve(); return nil }

func TestANoticeIsApprovedOnceThePodsHaveStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, t0 := newNode(), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
		defer cancel()
		var approved []time.Duration
		time.AfterFunc(9500*time.Millisecond, func() { defer n.lock()(); n.stopped = true })
		(&Notice{Shutdowns: n, Budget: time.Minute, Checked: func(error) {}, MayEnforce: func(context.Context) error { return nil }, Cloud: approver{
			func() (time.Time, error) { return t0.Add(15 * time.Minute), nil },
			func() { approved = append(approved, time.Since(t0)) },
		}}).Run(ctx)
		assert.Equal(t, []shutdown.Trigger{{Cause: api.Notice, Budget: time.Minute, Hold: 15*time.Minute + Hold}}, n.requests)
		assert.Equal(t, []time.Duration{10 * time.Second}, approved)
	})
}
