package shutdown

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winddown-dev/winddown/internal/report"
	"github.com/winddown-dev/winddown/test/actors"
)

func TestOnlyAPodThatNobodyElseIsStoppingIsSignalledDirectly(t *testing.T) {
	onPath(t, report.Direct, func(t *testing.T, w *world) {
		leaving := plain("ReplicaSet", "leaving", "1s")
		leaving.DeletionTimestamp = new(metav1.NewTime(w.t0.Add(29 * time.Second)))
		w.run(leaving)
		w.run(plain("ReplicaSet", "plain", "1s"))
		w.runtime.Start(plain("ReplicaSet", "unknown", "1s"))

		var paths []string
		for _, p := range w.shutDown(budget).Pods {
			c := p.Containers[0]
			paths = append(paths, string(c.SignalPath)+" "+c.WhyCRI)
			assert.Zero(t, *c.ExitCode)
		}
		assert.Equal(t, []string{"cri the kubelet may have signalled it", "direct ", "cri no API server shows that the kubelet is not stopping it"}, paths)
	})
}

func TestAnAgentThatComesBackOnAnotherPathSendsNoSecondSignal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.run(actors.Pod("db", 10, actors.Main("app", "never")))
		w.begin(report.Command, budget)
		time.Sleep(3 * time.Second)
		w.crash()
		if w.node.Processes == nil {
			w.node.Processes = w
		} else {
			w.node.Processes = nil
		}
		w.startAgent()
		<-w.manager.Current().Done()
		assert.Equal(t, "app signal 0s, app killed 10s", w.story("db"))
	})
}
