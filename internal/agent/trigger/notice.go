package trigger

import (
	"context"
	"time"

	"github.com/winddown-dev/winddown/internal/agent/trigger/cloud"
	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/clock"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

// noticeInterval is what Azure advises, and a thirtieth of the shortest notice.
const noticeInterval = time.Second

// Notice stops the pods before a cloud takes the machine away.
type Notice struct {
	Cloud     cloud.Notices
	Shutdowns Shutdowns
	Budget    time.Duration
	// MayEnforce says why no shutdown may begin now.
	MayEnforce func(context.Context) error
	// Checked is called after each question, with what is wrong or with nil.
	Checked func(problem error)
}

// Run asks until ctx ends. With a long notice, the pods run on until only the budget is left,
// unless the cloud can be told to go ahead as soon as they have stopped. Each notice starts
// one shutdown, so that "winddown resume" has the last word.
func (n *Notice) Run(ctx context.Context) {
	var deadline, served, approved time.Time
	for asks := true; asks; asks = clock.Sleep(ctx, noticeInterval) {
		latest, err := n.Cloud.Deadline(ctx)
		if err == nil { // or else the last notice stands
			deadline = latest
		}
		approver, approves := n.Cloud.(cloud.Approver)
		approves = approves && approver.MayApprove()
		switch left := time.Until(deadline); {
		case left <= 0:
		case !deadline.Equal(served) && (approves || left <= n.Budget):
			if err = n.start(ctx, deadline); err == nil {
				served = deadline
			}
		case approves && !deadline.Equal(approved) && n.Shutdowns.Stopped():
			if err = approver.Approve(ctx); err == nil {
				approved = deadline
			}
		}
		if ctx.Err() == nil {
			n.Checked(err)
		}
	}
}

// start keeps the fence up for a while past the deadline. If the machine is still there
// then, it gets its pods back.
func (n *Notice) start(ctx context.Context, deadline time.Time) error {
	if err := n.MayEnforce(ctx); err != nil {
		return err
	}
	left := max(time.Second, time.Until(deadline).Truncate(100*time.Millisecond))
	_, err := n.Shutdowns.Start(ctx, shutdown.Trigger{Cause: api.Notice, Budget: min(left, n.Budget), Hard: left <= n.Budget, Hold: left + Hold})
	return err
}
