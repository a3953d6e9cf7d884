package shutdown

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/winddown-dev/winddown/internal/api"
	"github.com/winddown-dev/winddown/internal/node/inventory"
	"github.com/winddown-dev/winddown/internal/policy/graph"
	"github.com/winddown-dev/winddown/internal/policy/timeline"
	"github.com/winddown-dev/winddown/internal/shutdown/journal"
)

// waves is the [graph.Waves] of a real node.
type waves struct {
	*journal.Journal
	settings Settings
	pods     *podList
	receipts receipts
}

func (w *waves) Pods(ctx context.Context) ([]graph.Pod, map[string]bool) {
	pods, again := w.pods.fresh(ctx), map[string]bool{}
	for _, pod := range pods {
		again[pod.UID()] = len(pod.Running) > 0 && proven(w.Pod(pod.UID()).Pod)
	}
	return w.pods.forGraph(pods), again
}

func (w *waves) Reached() (last int) {
	for i := range w.settings.Policy.Waves {
		if _, begun := w.Deadline(i); begun {
			last = i
		}
	}
	return last
}

func (w *waves) Begin(wave int, deadline time.Duration) time.Duration {
	if earlier, resumed := w.Deadline(wave); resumed {
		deadline = min(deadline, earlier)
	}
	w.time(wave, deadline)
	return deadline
}

// Admit adds to the report whatever started after the plan was made.
func (w *waves) Admit(ctx context.Context, pods []*graph.Node) {
	var e journal.Admitted
	for _, n := range pods {
		p := timeline.New(n.Spec, n.Containers)
		p.Wave, p.State, p.Unordered = n.Wave, api.Pending, w.pods.get(n).Source == inventory.FromRuntime
		e.Pods = append(e.Pods, p)
	}
	w.Write(e)
	if slices.ContainsFunc(pods, func(n *graph.Node) bool { return graph.IsControlPlane(n.Spec) }) {
		w.receipts.writeAhead(ctx)
	}
}

func (w *waves) End(ctx context.Context, wave int, at time.Duration) {
	if !errors.Is(ctx.Err(), context.Canceled) { // or else the next execution goes on with the wave
		w.time(wave, at)
		w.settings.saveReport(ctx, w.Journal)
	}
}

func (w *waves) time(wave int, deadline time.Duration) {
	w.Write(journal.WaveTimed{Wave: journal.Wave{Index: wave, Name: w.settings.Policy.Waves[wave].Name, Deadline: deadline}})
}
