package ordering_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/winddown-dev/winddown/ordering"
)

func TestAllot(t *testing.T) {
	wave := func(reserve, grace time.Duration) ordering.Wave {
		return ordering.Wave{Reserve: reserve, Pods: podOf(grace, regular("m", s))}
	}
	for name, tt := range map[string]struct {
		later []ordering.Wave
		want  time.Duration
	}{
		"the last wave gets all":            {nil, 60 * s},
		"later waves keep their reserves":   {[]ordering.Wave{wave(10*s, 30*s), wave(5*s, 30*s)}, 45 * s},
		"an empty wave reserves nothing":    {[]ordering.Wave{{Reserve: 10 * s}}, 60 * s},
		"a wave reserves only what it uses": {[]ordering.Wave{wave(30*s, 2*s)}, 55 * s},
		"reserves shrink to fit":            {[]ordering.Wave{wave(90*s, 300*s)}, 15 * s},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, tt.want, ordering.Allot(60*s, append([]ordering.Wave{wave(30*s, 300*s)}, tt.later...)))
		})
	}
}

func TestAShortBudgetKillsNothingEarly(t *testing.T) {
	spans := ordering.SimulateWaves(30*s, []ordering.Wave{
		{Reserve: 10 * s, Settle: 2 * s, Pods: podOf(120*s, sidecar("proxy", s), regular("db", 100*s))},
		{Reserve: 10 * s, Pods: podOf(30*s, regular("logs", s))},
	})
	assert.Equal(t, []time.Duration{20 * s, 21 * s}, ends(spans))
	assert.Equal(t, "db TERM 0s, proxy TERM 15s, proxy exit 16s, db exit 1m40s", transcript(spans[0].Pods[0]))
}

func TestWavesStayWithinTheBudget(t *testing.T) {
	seed(t)
	rapid.Check(t, func(t *rapid.T) {
		budget := time.Duration(rapid.IntRange(0, 200).Draw(t, "budget")) * s
		waves := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) ordering.Wave {
			return ordering.Wave{
				Pods:    rapid.SliceOfN(rapid.Custom(randomPod), 0, 3).Draw(t, "pods"),
				Reserve: time.Duration(rapid.IntRange(1, 60).Draw(t, "reserve")) * s,
				Settle:  time.Duration(rapid.IntRange(0, 20).Draw(t, "settle")) * s,
			}
		}), 1, 5).Draw(t, "waves")

		var now time.Duration
		for _, span := range ordering.SimulateWaves(budget, waves) {
			require.Equal(t, now, span.Start)
			require.LessOrEqual(t, span.StopAt, span.End)
			now = span.End
		}
		require.LessOrEqual(t, now, budget)
	})
}
