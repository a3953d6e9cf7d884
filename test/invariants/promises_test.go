package invariants

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/ordering"
)

func TestCheckCatchesEachBrokenPromise(t *testing.T) {
	pod := ordering.Pod{Grace: 10 * time.Second, Containers: []ordering.Container{
		{Name: "proxy", Role: ordering.Sidecar}, {Name: "app", Role: ordering.Main},
	}}
	err := Check(pod, []ordering.Event{
		{Container: "app", Kind: ordering.Signalled},
		{Container: "app", Kind: ordering.Signalled},
		{Container: "proxy", Kind: ordering.Signalled, At: time.Second},
		{Container: "app", Kind: ordering.Ended, At: 5 * time.Second, Killed: true},
	}, 0)
	require.EqualError(t, err, `app: signalled twice
proxy: never ended
proxy: signalled at 1s, while app ran
app: killed at 5s, before its grace ended at 10s`)
}
