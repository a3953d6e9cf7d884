package shutdown

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/test/actors"
)

// BenchmarkShutdown stops pods that exit at once, in real time and with a real
// journal, so that what it measures is winddown's own work.
func BenchmarkShutdown(b *testing.B) {
	for _, pods := range []int{110, 330, 1100} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				w := newWorld(b, api.Direct)
				for i := range pods {
					w.run(actors.OwnedBy("ReplicaSet", actors.Pod(fmt.Sprint("p", i), 30, actors.Sidecar("logs", "0s"), actors.Sidecar("proxy", "0s"), actors.Main("app", "0s"))))
				}
				_, err := w.host.Pods(b.Context()) // as an agent has, long before
				require.NoError(b, err)
				b.StartTimer()
				doc := w.shutDown(budget)
				b.StopTimer()
				require.Equal(b, api.Complete, doc.Shutdown.Outcome)
				w.close()
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*pods), "µs/pod")
		})
	}
}
