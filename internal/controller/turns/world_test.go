package turns_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/fakecluster"
)

// world is a cluster in virtual time.
type world struct {
	*fakecluster.Cluster
	t  *testing.T
	t0 time.Time
}

func inWorld(t *testing.T, nodes int, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, &world{fakecluster.New(nodes), t, time.Now()}) })
}

// run has that much time pass. each may be nil.
func (w *world) run(d time.Duration, each func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(fakecluster.Tick) {
		if each != nil {
			each()
		}
		require.NoError(w.t, w.Reconcile(w.t.Context()))
		synctest.Wait()
		w.Advance()
	}
}
