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
		"a deadline":        {Power{20 * time.Second, guess}, false, shutdown.Trigger{Budget: 20 * time.Second, Hard: true}},
		"beyond the budget": {Power{time.Hour, guess}, false, shutdown.Trigger{Budget: time.Minute}},
		"a guess":           {Power{0, guess}, false, shutdown.Trigger{Budget: time.Minute, LikelyEnd: guess()}},
		"a reboot":          {Power{20 * time.Second, guess}, true, shutdown.Trigger{Budget: time.Minute}},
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
