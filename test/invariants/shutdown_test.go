package invariants

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/winddown-dev/winddown/ordering"
)

func TestAShutdownsCheckCatchesEachBrokenPromise(t *testing.T) {
	signalOnly := func(s *Shutdown) { s.Pods[0].Seen, s.Pods[0].Vouched, s.Pods[0].Left = s.Pods[0].Seen[:1], nil, true }
	for want, spoil := range map[string]func(*Shutdown){
		"it took 1m1s of a budget of 1m0s":                           func(s *Shutdown) { s.Took = 61 * time.Second },
		"the node was left fenced":                                   func(s *Shutdown) { s.LeftFenced = true },
		"app: interrupted, and its Job counts it as succeeded":       func(s *Shutdown) { s.Pods[0].Succeeded = true },
		"app: still ran at 5s, when the pod was given up as stopped": func(s *Shutdown) { s.Pods[0].Vouched[0] = 5 * time.Second },
		"app: ended at 6s, and the pod was due to by 4s":             func(s *Shutdown) { s.Pods[0].StartAt = 3 * time.Second },
		"app: killed at 1s, before its grace ended at 10s":           func(s *Shutdown) { s.Pods[0].Seen[1].Killed = true },
		"app: killed without a signal": func(s *Shutdown) {
			s.Pods[0].Seen = []ordering.Event{{Container: "app", Kind: ordering.Ended, At: 15 * time.Second, Killed: true}}
		},
		"app: never ended": signalOnly,
	} {
		s := Shutdown{Budget: time.Minute, Took: 6 * time.Second, Pods: []Pod{{
			Name: "p", StartAt: 5 * time.Second, Lag: time.Second, Vouched: []time.Duration{6 * time.Second},
			Graph: ordering.Pod{Grace: 10 * time.Second, Containers: []ordering.Container{{Name: "app", Role: ordering.Main, ExitsAfter: time.Second}}},
			Seen:  []ordering.Event{{Container: "app", Kind: ordering.Signalled, At: 5 * time.Second}, {Container: "app", Kind: ordering.Ended, At: 6 * time.Second}},
		}}}
		assert.NoError(t, s.Check())
		spoil(&s)
		assert.ErrorContains(t, s.Check(), want)
	}
}
