package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/winddown-dev/winddown/internal/node/history"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/podspec"
)

// lateness is how much later than the kubelet the watch may hear of a deletion,
// and how much later than its grace period a container may end.
const lateness = 5 * time.Second

// learner measures how long containers take to stop.
type learner struct {
	*core
	observer     *observer
	terminations *prometheus.HistogramVec
}

func newLearner(c *core, o *observer) *learner {
	return &learner{c, o, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "winddown_container_termination_seconds", Help: "A histogram of the time from a pod's deletion until a container exited or was killed.",
		Buckets: []float64{0.5, 1, 2, 5, 10, 20, 29, 35, 60, 120, 300, 900},
	}, []string{"role", "result"})}
}

// learn measures each deletion that the watch sees begin, until ctx ends.
func (l *learner) learn(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case deleted := <-l.host.Watch.Deleted():
			began := time.Now()
			asked := deleted.DeletionTimestamp.Add(-podspec.Graph(deleted, 0).Grace)
			pod, running := inventory.Find(l.observer.snapshot(), string(deleted.UID))
			if running && began.Sub(asked).Abs() < lateness && l.manager.Stopping() == nil {
				wg.Go(func() { l.measure(ctx, pod, deleted, began) })
			}
		}
	}
}

func (l *learner) measure(ctx context.Context, pod inventory.Pod, deleted *corev1.Pod, began time.Time) {
	spec := pod.AsRunning()
	spec.DeletionGracePeriodSeconds = deleted.DeletionGracePeriodSeconds
	ctx, cancel := context.WithTimeout(ctx, podspec.Graph(spec, 0).Grace+2*lateness)
	defer cancel()

	var mu sync.Mutex
	var wg sync.WaitGroup
	ends := map[string]history.End{}
	for name, instance := range pod.Running {
		wg.Go(func() {
			// The kubelet removes the record soon after, so an event may be all there is.
			status, err := l.host.Containers.Runtime.Status(ctx, instance.ID)
			if err == nil && status.Running {
				status.ExitCode, err = l.host.Containers.Exits.Wait(ctx, instance.ID)
				status.FinishedAt = time.Now()
			}
			if after := status.FinishedAt.Sub(began); err == nil && after > -time.Second {
				mu.Lock()
				defer mu.Unlock()
				ends[name] = history.End{After: max(0, after), ExitCode: status.ExitCode}
			}
		})
	}
	wg.Wait()
	if len(ends) == 0 || l.manager.Stopping() != nil { // a fence has held the kubelet up
		return
	}

	terminations := history.Measure(spec, ends)
	l.observer.history.Add(spec, slices.DeleteFunc(slices.Clone(terminations), func(t history.Termination) bool { return !t.Teaches(spec) }))
	for _, t := range terminations {
		l.terminations.WithLabelValues(string(t.Role), map[bool]string{false: "exited", true: "killed"}[t.Killed]).Observe(t.Took.Seconds())
	}
}
