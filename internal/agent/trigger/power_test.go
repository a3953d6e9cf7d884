package trigger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/shutdown"
)

func TestOnlyAPowerOffIsFittedToTheMachinesDeadline(t *testing.T) {
	guess := func() time.Duration { return 45 * time.Second }
	for name, tt := range map[string]struct {
		power     Power
		rebooting bool
		want      shutdown.Trigger
	}{
		"a deadline":        {Power{Deadline: 20 * time.Second, Guess: guess}, false, shutdown.Trigger{Budget: 20 * time.Second, Hard: true}},
		"beyond the budget": {Power{Deadline: time.Hour, Guess: guess}, false, shutdown.Trigger{Budget: time.Minute}},
		"a guess":           {Power{Deadline: 0, Guess: guess}, false, shutdown.Trigger{Budget: time.Minute, LikelyEnd: guess()}},
		"a reboot":          {Power{Deadline: 20 * time.Second, Guess: guess}, true, shutdown.Trigger{Budget: time.Minute, Returns: true}},
	} {
		t.Run(name, func(t *testing.T) {
			withLogind(t, func(n *node) { n.power, n.rebooting = tt.power, tt.rebooting }, func(t *testing.T, n *node, _ *Logind) {
				n.announce(true)
				tt.want.Cause, tt.want.Hold, tt.want.GoingDown = api.Logind, Hold, true
				assert.Equal(t, []shutdown.Trigger{tt.want}, n.requests)
			})
		})
	}
}

func TestAShutdownThatLogindDropsWithoutASignalIsCancelled(t *testing.T) {
	withLogind(t, func(*node) {}, func(t *testing.T, n *node, _ *Logind) {
		n.announce(true)
		n.preparing = false
		n.step()
		assert.Equal(t, 1, n.cancelled, "its pods are still being stopped")
	})
}
